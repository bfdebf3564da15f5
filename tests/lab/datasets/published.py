"""Made-up rows, laid out as the publishers of the data sets lay out theirs."""

from fogward_lab.datasets import unsw_nb15

CICIDS_HEADER = (
    " Destination Port, Flow Duration,Flow Bytes/s, Fwd Header Length,Init_Win_bytes_forward,"
    " Fwd Header Length, Idle Min, Label"
)
UNSW_HEADER = ",".join(["id", *unsw_nb15.FEATURES, "attack_cat", "label"])
DDOS_HEADER = (
    "Unnamed: 0,Flow ID, Source IP, Source Port, Protocol, Timestamp, Flow Duration,Flow Bytes/s,"
    " Fwd Header Length, Min Packet Length, Fwd Header Length.1, Idle Min,SimillarHTTP, Inbound,"
    " Label"
)
DDOS_ROW = "4,a-b,172.16.0.5,634,17,2018-12-01 10:51:39,28,Infinity,-97,2.5,-97,0,x/c.php,1,{}"
IOTID_HEADER = (
    "Flow_ID,Src_IP,Dst_Port,Protocol,Flow_Duration,Flow_Byts/s,Idle_Min,Label,Cat,Sub_Cat"
)
IOTID_ROW = "a-b,192.168.0.13,9020,6,75,32.5,1,{}"


def kdd_row(label="normal", protocol="tcp", service="http", size=181, rate=0.25):
    cells = [0, protocol, service, "SF", size, *[0] * 19, rate, *[0] * 16, label, 21]
    return ",".join(map(str, cells))


def cicids_row(label="BENIGN", duration=1234, rate=2.5):
    return f"80,{duration},{rate},40,-1,40,0,{label}"


def write(path, *lines):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def unsw_row(category="Normal", label=0, service="-"):
    """Of a partition, under UNSW_HEADER."""
    return ",".join(
        map(str, [7, 0.5, "tcp", service, "FIN", 4, 3, 100, 80, 12, *[0] * 33, category, label])
    )


def full_unsw_row(category="", label=0):
    """Of the full set, which has no header and leaves some counts empty."""
    ends = ["59.166.0.0", 1390, "149.171.126.6", "0x000b"]
    measured = ["tcp", "FIN", 0.5, 100, 80, 0, 0, 0, 0, "-", 0, 0, 4, 3, *[0] * 19, "", "", " "]
    return ",".join(map(str, [*ends, *measured, *[0] * 7, category, label]))
