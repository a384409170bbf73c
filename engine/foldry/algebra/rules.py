"""Identities that the canonical form does not reach, one to a line. Z3 proves each in the tests.

`c`, `p` and `q` stand for conditions, and every other letter for a number. Operands match in either
order where the order does not matter. A rule is used only if the result, normalized, is shorter.
"""

RULES = """
(x + y) + w < x + z -> y + w < z
x * y + x * z -> x * (y + z)
x * y - x * z -> x * (y - z)
(x * y + w) + x * z -> x * (y + z) + w

select(c, a, b) + select(c, d, e) -> select(c, a + d, b + e)
select(c, a, b) - select(c, d, e) -> select(c, a - d, b - e)
select(c, a, b) * select(c, d, e) -> select(c, a * d, b * e)
(select(c, a, b) + x) + select(c, d, e) -> select(c, a + d, b + e) + x
(select(c, a, b) + x) - select(c, d, e) -> select(c, a - d, b - e) + x
(select(c, a, b) - x) - select(c, d, e) -> select(c, a - d, b - e) - x
(x - select(c, a, b)) - select(c, d, e) -> x - select(c, a + d, b + e)
min(select(c, a, b), select(c, d, e)) -> select(c, min(a, d), min(b, e))
max(select(c, a, b), select(c, d, e)) -> select(c, max(a, d), max(b, e))
select(c, a, b) < select(c, d, e) -> select(c, a < d, b < e)
select(c, a, b) <= select(c, d, e) -> select(c, a <= d, b <= e)
select(c, a, b) == select(c, d, e) -> select(c, a == d, b == e)
select(c, a, b) * x -> select(c, a * x, b * x)
select(c, a, b) // x -> select(c, a // x, b // x)
select(c, a, b) % x -> select(c, a % x, b % x)
min(select(c, a, b), x) -> select(c, min(a, x), min(b, x))
max(select(c, a, b), x) -> select(c, max(a, x), max(b, x))
select(c, a * x, b * x) -> select(c, a, b) * x
select(c, a // x, b // x) -> select(c, a, b) // x
select(c, a % x, b % x) -> select(c, a, b) % x
select(c, x - a, x - b) -> x - select(c, a, b)
x - select(c, a, b) -> select(c, x - a, x - b)
select(x == 1, y, x * y) -> x * y
select(c, min(a, x), min(b, x)) -> min(select(c, a, b), x)
select(c, max(a, x), max(b, x)) -> max(select(c, a, b), x)
select(c, select(p, a, b), select(p, a, d)) -> select(p, a, select(c, b, d))
select(c, select(p, a, b), select(p, d, b)) -> select(p, select(c, a, d), b)
select(c, select(p, a, b), b) -> select(c and p, a, b)
select(c, a, select(p, a, b)) -> select(c or p, a, b)

min(max(x, y), max(x, z)) -> max(min(y, z), x)
max(min(x, y), min(x, z)) -> min(max(y, z), x)
min(min(max(x, y), w), max(x, z)) -> min(max(min(y, z), x), w)
max(max(min(x, y), w), min(x, z)) -> max(min(max(y, z), x), w)
min(min(x + y, w), x + z) -> min(min(y, z) + x, w)
max(max(x + y, w), x + z) -> max(max(y, z) + x, w)
min(min(x + y, z), w) - x -> min(min(z, w) - x, y)
max(max(x + y, z), w) - x -> max(max(z, w) - x, y)
min(min(x, a), b) -> min(x, min(a, b))
max(max(x, a), b) -> max(x, max(a, b))
min(x * k, y * k) -> min(x, y) * k if k >= 0
max(x * k, y * k) -> max(x, y) * k if k >= 0
min(x * k, y * k) -> max(x, y) * k if k <= 0
max(x * k, y * k) -> min(x, y) * k if k <= 0
min(x // k, y // k) -> min(x, y) // k if k > 0
max(x // k, y // k) -> max(x, y) // k if k > 0
min(x // k, y // k) -> max(x, y) // k if k < 0
max(x // k, y // k) -> min(x, y) // k if k < 0
min(truncdiv(x, k), truncdiv(y, k)) -> truncdiv(min(x, y), k) if k > 0
max(truncdiv(x, k), truncdiv(y, k)) -> truncdiv(max(x, y), k) if k > 0
min(truncdiv(x, k), truncdiv(y, k)) -> truncdiv(max(x, y), k) if k < 0
max(truncdiv(x, k), truncdiv(y, k)) -> truncdiv(min(x, y), k) if k < 0
min(x // k, y // k + z) -> min(x, y + z * k) // k if k > 0
max(x // k, y // k + z) -> max(x, y + z * k) // k if k > 0
min(x, y) * k -> min(x * k, y * k) if k >= 0
max(x, y) * k -> max(x * k, y * k) if k >= 0
min(x, y) // k -> min(x // k, y // k) if k > 0
max(x, y) // k -> max(x // k, y // k) if k > 0
truncdiv(min(x, y), k) -> min(truncdiv(x, k), truncdiv(y, k)) if k > 0
truncdiv(max(x, y), k) -> max(truncdiv(x, k), truncdiv(y, k)) if k > 0
min(x, y) * max(x, y) -> x * y

truncmod(truncmod(x, k), k) -> truncmod(x, k)
truncdiv(truncmod(x, k), k) -> 0
x // 2 + x % 2 -> (x + 1) // 2
(x + a) // k - x // k -> (x % k + a) // k if k > 0
(x + a) // k - (x + b) // k -> ((x + b) % k + a - b) // k if k > 0
x - x // 2 -> (x + 1) // 2
x - (x + 1) // 2 -> x // 2
min(x % k, 1) + x // k -> (x + k - 1) // k if k > 0

x * k < y * k -> x < y if k > 0
x * k <= y * k -> x <= y if k > 0
x * k < y * k -> y < x if k < 0
x * k <= y * k -> y <= x if k < 0
x * k == y * k -> x == y if k != 0
x * k != y * k -> x != y if k != 0
x * k == 0 -> x == 0 if k != 0
x * k != 0 -> x != 0 if k != 0
0 < x * k -> 0 < x if k > 0
0 <= x * k -> 0 <= x if k > 0
x * k < 0 -> x < 0 if k > 0
x * k <= 0 -> x <= 0 if k > 0
x * k + y < z * k -> x < z if 0 <= y and y < k
x * k + y <= z * k -> x < z if 0 < y and y <= k
x // k == 0 -> x < k if 0 <= x and k > 0
x // k != 0 -> k <= x if 0 <= x and k > 0
x * k < y -> x < (y + k - 1) // k if k > 0
truncdiv(x, k) < y -> x < y * k if k > 0 and y > 0
truncdiv(x, k) < y -> x <= y * k - k if k > 0 and y <= 0
y <= truncdiv(x, k) -> y * k <= x if k > 0 and y > 0
y <= truncdiv(x, k) -> y * k - k < x if k > 0 and y <= 0
y < truncdiv(x, k) -> y * k + k <= x if k > 0 and y >= 0
y < truncdiv(x, k) -> y * k < x if k > 0 and y < 0
truncdiv(x, k) <= y -> x < y * k + k if k > 0 and y >= 0
truncdiv(x, k) <= y -> x <= y * k if k > 0 and y < 0
x // k < (x + a) // k -> k - a <= x % k if k > 0
(x + a) // k <= x // k -> x % k < k - a if k > 0
x // k == a and x % k == b -> x == a * k + b if 0 <= b and b < k
x // k == a and x % k < b -> a * k <= x and x < a * k + b if 0 < k and b <= k

x < y and x < z -> x < min(y, z)
y < x and z < x -> max(y, z) < x
x <= y and x <= z -> x <= min(y, z)
y <= x and z <= x -> max(y, z) <= x
x < y or x < z -> x < max(y, z)
y < x or z < x -> min(y, z) < x
x <= y or x <= z -> x <= max(y, z)
y <= x or z <= x -> min(y, z) <= x
(c and p) or (c and q) -> c and (p or q)
(c or p) and (c or q) -> c or (p and q)
"""
