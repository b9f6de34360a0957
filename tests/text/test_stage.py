import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from raytst.stages.tokens import _row_by_row, _to_words

PARTS = ["ca", "Wo", "n't", "can’t", "<br", "/>", "a.com/x", "12", "๑๒", "好", ".", "\n", *" " * 6]
TEXTS = st.lists(st.sampled_from(PARTS) | st.text(max_size=2), max_size=12).map("".join)


@given(st.lists(st.tuples(TEXTS, st.just("") | TEXTS), min_size=1, max_size=8))
def test_a_shard_has_the_words_that_its_rows_have_one_by_one(rows):
    texts, contexts = zip(*rows, strict=True)
    codes = pa.array([0] * len(rows), pa.int8())
    columns = {"row": range(len(rows)), "split": codes, "style": codes}
    table = pa.table(columns | {"text": texts, "context": contexts})
    assert _to_words(table, 5).to_pylist() == _row_by_row(table, 5).to_pylist()
