"""The worklist's order. Its page is tested in report/test_pages.py."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from cvi_batch.clinical import Urgency
from cvi_batch.review.worklist import worklist

ORDER = list(Urgency)
RUNS = {"last year": "1-20290101T010000Z", "this week": "2-20300105T010000Z", "tonight": "3-20300108T010000Z"}
PHOTOS = st.lists(st.tuples(st.integers(0, 5), st.sampled_from(ORDER), st.sampled_from(list(RUNS))), min_size=1)


@given(PHOTOS)
def test_each_leg_is_listed_once_by_its_worst_photo_and_the_worst_legs_come_first(photos):
    rows = [
        {"key": n, "leg": leg, "urgency": urgency, "run_id": RUNS[when]}
        for n, (leg, urgency, when) in enumerate(photos)
    ]
    listed = worklist(lambda: [pa.Table.from_pylist(rows)], night="20300107T050000Z", week="20300101T010000Z")
    for earlier, night, shown in ((False, "tonight", ORDER), (True, "this week", ORDER[:4])):
        ranks = {}
        for leg, urgency, when in photos:
            if when == night and urgency in shown:
                ranks.setdefault(leg, []).append(ORDER.index(urgency))
        entries = [entry for entry in listed.entries if entry.earlier == earlier]
        assert [entry.rank for entry in entries] == sorted(map(min, ranks.values()))
        assert {entry.row["leg"]: 1 + entry.other_count for entry in entries} == {
            leg: len(own) for leg, own in ranks.items()
        }
