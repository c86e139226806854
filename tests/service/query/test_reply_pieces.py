import random

import pyarrow as pa

from lakeward.query import replies


def test_pieces_are_full_and_hold_every_byte_in_order(monkeypatch):
    monkeypatch.setattr(replies, "_PIECE_BYTES", 8)
    chance = random.Random(1)
    for _ in range(200):
        parts = [chance.randbytes(chance.choice([0, 1, 7, 8, 9, 30])) for _ in range(chance.randint(1, 6))]
        *full, last = replies._pieces([chance.choice([bytes, pa.py_buffer])(part) for part in parts])
        assert b"".join([*full, last]) == b"".join(parts)
        assert {len(piece) for piece in full} <= {8}
        assert len(last) <= 8
