"""A small project with two faults in one function, and the edits that fix them."""

from tests.scripted.turns import Call

PRICES = '''\
"""What an order costs."""

BULK_FROM = 10
BULK_DISCOUNT = 0.15


def line_total(unit_price, quantity):
    total = unit_price * quantity
    if quantity > BULK_FROM:
        total -= BULK_DISCOUNT
    return round(total, 2)


def order_total(lines):
    return sum(line_total(*line) for line in lines)
'''
TESTS = """\
from prices import line_total


def test_a_small_order_pays_in_full():
    assert line_total(2.50, 4) == 10.00


def test_ten_of_a_kind_get_the_discount():
    assert line_total(2.00, 10) == 17.00
"""
THRESHOLD = Call("edit_file", path="prices.py", old="quantity > BULK", new="quantity >= BULK")
DISCOUNT = Call("edit_file", path="prices.py", old="-= BULK_DISCOUNT", new="*= 1 - BULK_DISCOUNT")
MENDED = PRICES.replace("quantity > ", "quantity >= ").replace("-= BULK", "*= 1 - BULK")
