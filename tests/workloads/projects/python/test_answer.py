import answer


def test_times_seven():
    assert answer.times_seven(6) == 42
