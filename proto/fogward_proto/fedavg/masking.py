"""Secure aggregation: masks that cancel only in the sum over a whole roster.

The aggregator learns the weighted mean of the updates, and no single one. Each pair of members
agrees on a mask, which one adds and the other subtracts. Each member also adds a mask of its own,
whose seed it reveals for one roster only, so an update that arrives late completes no second sum
to subtract from the first. The paper's secret sharing is left out: after a drop-out, the others
mask again for a shorter roster.

Reference: K. Bonawitz et al., "Practical Secure Aggregation for Privacy-Preserving Machine
Learning", ACM CCS 2017.

Three members mask the updates 1, 2 and 6, of which the first counts twice:

>>> from pathlib import Path
>>> from tempfile import TemporaryDirectory
>>> from fogward_proto.pki.authority import create_fleet
>>> with TemporaryDirectory() as folder:
...     _ = create_fleet(Path(folder), ["a", "b", "c"])
...     identities = [Identity.load(Path(folder, name)) for name in "abc"]
>>> context = round_context("hub", 1, b"the model")
>>> members = [
...     Masker(identity, "hub", context, np.array([update]), samples)
...     for identity, update, samples in zip(identities, [1.0, 2.0, 6.0], [2, 1, 1])
... ]
>>> masked = [member.mask([each.key for each in members]) for member in members]
>>> seeds = [member.reveal(masked[0].roster) for member in members]
>>> mean = unmasked_mean(np.zeros(1), 10.0, [each.words for each in masked], seeds)
>>> mean.parameters.tolist(), mean.samples
([2.5], 4)
"""

import hashlib
import secrets
from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fogward_core.arrays import Array
from fogward_core.detectors.fedavg.averaging import Contribution, clipped
from fogward_core.errors import InputError
from fogward_core.federation.fedavg.rounds import MAX_MEMBERS
from fogward_proto.fedavg.stream import MEMBER_ROLES
from fogward_proto.pki.identity import Identity
from fogward_proto.pki.signatures import sign, verify
from fogward_proto.v1 import aggregation_pb2 as wire

MIN_PARTICIPANTS = 3
MAX_WEIGHT = 10_000
SEED_BYTES = 32
WORD = np.dtype("<u8")
EXTRA_WORDS = 2  # the weight, and a 1 by which the sum shows that every mask has cancelled

# A radius under 2**16, times this, MAX_WEIGHT and the largest roster, is under 2**63.
_FIXED_POINT_SCALE = 2**24


def round_context(aggregator: str, number: int, model: bytes) -> bytes:
    """Returns the hash that ties a member's round key to one aggregator, round and model.

    Members that were given different models therefore refuse each other's keys.
    """
    title = f"fogward.v1.RoundKey\0{aggregator}\0".encode()
    return hashlib.sha256(title + number.to_bytes(8) + model).digest()


def roster_digest(context: bytes, keys: Sequence[wire.RoundKey]) -> bytes:
    return hashlib.sha256(context + b"".join(key.public for key in keys)).digest()


def signer_of(key: wire.RoundKey, context: bytes, identity: Identity) -> str:
    """Returns the member that signed a round key.

    It raises InputError unless a member of this fleet made a usable key for this very round.
    """
    try:
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(key.public))
    except ValueError:
        raise InputError("a round key is malformed") from None
    title = "a key for this round and model"
    name, role = verify(key, context + key.public, identity.authority, identity.revocations, title)
    if role not in MEMBER_ROLES:
        raise InputError(f"the {role} {name} cannot take part in a round")
    return name


class Masker:
    """One member's side of one masked round: its X25519 key, its update and its own seed.

    The member sends `key`, answers each roster with `mask`, and ends with `reveal`. `update` is the
    step from the round's base, and must be clipped already.
    """

    def __init__(
        self, identity: Identity, aggregator: str, context: bytes, update: Array, samples: float
    ) -> None:
        self._identity, self._aggregator, self._context = identity, aggregator, context
        self._private = X25519PrivateKey.generate()
        self.key = wire.RoundKey(public=self._private.public_key().public_bytes_raw())
        sign(self.key, context + self.key.public, identity)
        weight = min(max(round(samples), 1), MAX_WEIGHT)
        fixed = np.rint(update * _FIXED_POINT_SCALE).astype(np.int64) * weight
        self._words = np.append(fixed, [weight, 1]).astype(WORD)
        self._digest = self._seed = b""
        self._spent = False

    def mask(self, roster: Sequence[wire.RoundKey]) -> wire.Masked:
        """Returns the update, masked for this roster.

        What was masked for an earlier roster can then never be read.
        """
        if self._spent:
            raise InputError("this update is in a sum already")
        self._check(roster)
        self._digest = roster_digest(self._context, roster)
        self._seed = secrets.token_bytes(SEED_BYTES)
        words = self._words + _expand_seed(self._seed, len(self._words))
        for other in (key.public for key in roster if key != self.key):
            secret = self._private.exchange(X25519PublicKey.from_public_bytes(other))
            seed = HKDF(hashes.SHA256(), SEED_BYTES, None, self._digest).derive(secret)
            mask = _expand_seed(seed, len(words))
            words += mask if self.key.public < other else -mask
        return wire.Masked(roster=self._digest, words=words.tobytes())

    def reveal(self, digest: bytes) -> bytes:
        """Returns the seed of this member's own mask, after which it masks nothing more."""
        if not self._seed or digest != self._digest:
            raise InputError("only the latest roster can be unmasked")
        self._spent = True
        return self._seed

    def _check(self, roster: Sequence[wire.RoundKey]) -> None:
        if not MIN_PARTICIPANTS <= len(roster) <= MAX_MEMBERS:
            raise InputError(
                f"a roster needs {MIN_PARTICIPANTS} to {MAX_MEMBERS} members, not {len(roster)}"
            )
        names = {signer_of(key, self._context, self._identity) for key in roster}
        if self.key not in roster:
            raise InputError("the roster lacks this member's key")
        if self._aggregator in names:
            raise InputError("the aggregator has put itself on the roster")
        if len(roster) > min(len(names), len({key.public for key in roster})):
            raise InputError("the roster holds a member or a key twice")


def unmasked_mean(
    base: Array, radius: float, masked: Sequence[bytes], seeds: Sequence[bytes]
) -> Contribution:
    """Returns `base` plus the weighted mean of a whole roster's masked updates.

    It raises InputError if a mask is left in their sum.
    """
    total = np.zeros(len(base) + EXTRA_WORDS, WORD)
    for words in masked:
        total += np.frombuffer(words, WORD)
    for seed in seeds:
        total -= _expand_seed(seed, len(total))
    signed = total.astype(np.int64)
    weight, count = signed[-EXTRA_WORDS:].tolist()
    if count != len(masked) or not count <= weight <= count * MAX_WEIGHT:
        raise InputError("the masks did not cancel")
    step = clipped(signed[:-EXTRA_WORDS] / (_FIXED_POINT_SCALE * weight), radius)
    return Contribution(np.asarray(base + step, np.float32), weight)


def _expand_seed(seed: bytes, words: int) -> Array:
    # A fixed nonce is safe, as each seed makes one mask.
    cipher = Cipher(ChaCha20(seed, bytes(16)), None).encryptor()
    return np.frombuffer(cipher.update(bytes(words * WORD.itemsize)), WORD)
