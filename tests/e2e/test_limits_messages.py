"""The nesting of a message from another node, tried on the probe's own reader."""

from fuzz import probe_readers
from limits import tries


@tries("network.py:DEEPEST_MESSAGE")
def test_a_message_that_is_too_deep_is_not_taken(most):
    def news_at(depth):
        meeting = '{"meet": "join", "news": %s}' % ('{"a": ' * (depth - 1) + "0" + "}" * (depth - 1))
        return probe_readers.spoke(f'{{"welcome": {probe_readers.joining.PROTOCOL}}}\n{meeting}\n'.encode(), None)

    assert news_at(most)
    assert not news_at(most + 1)
