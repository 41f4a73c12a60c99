from prices import discounted


def test_no_discount():
    assert discounted(50, 0) == 50
