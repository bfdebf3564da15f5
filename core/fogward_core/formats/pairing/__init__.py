"""Joins one-way records and packets into two-way flows, a whole batch at a time.

| Word | Meaning | Module |
|---|---|---|
| record | What one end sent: a packet, a sample or an exporter's record | `records` |
| key | A hash of the exporter and the two ends, the same for both directions | `conversations` |
| side | Which of the two ends sent a record, 0 or 1. It does not say who began. | `conversations` |
| conversation | The records of one key, until a long pause or a new opening | `pieces` |
| marks | Bits that say what a side has sent so far, such as its TCP flags | `marks` |
| piece | Consecutive records of one conversation and report, added up at once | `pieces`, `sums` |
| state | A conversation's totals at the moment of one report | `merge`, `table` |
| report | The flow that a state becomes, once its initiator is known | `reports` |

`live` and `recorded` are the two ways in. Here a reply arrives before its request:

>>> from fogward_core.base.addresses import address_column
>>> from fogward_core.formats.pairing.recorded import recorded_flows
>>> from fogward_core.formats.pairing.records import RecordBatch
>>> hosts = address_column(["192.0.2.1", "192.168.1.5"])
>>> ends = {"src": hosts, "dst": hosts[::-1], "src_port": [53, 4000], "dst_port": [4000, 53]}
>>> records = RecordBatch.of(**ends, protocol=17, start=[7.1, 7.0], packets=1, size=[120, 60])
>>> [flows] = recorded_flows([records])
>>> flows.dst_port.tolist(), flows.src_bytes.tolist(), flows.dst_bytes.tolist()
([53], [60], [120])

On the way, in the order in which the modules are best read:

1. `table` gives each record its key, side and marks, and looks up the conversations of those keys.
2. `merge` sorts both together, cuts them into pieces, and adds those up into states. Where an
   exporter sends running totals, `repeats` first takes off what has been counted.
3. The states wait in the table until `live` or `recorded` finds them due.
4. `reports` tells who opened each conversation and how that went, and makes the flows.
"""
