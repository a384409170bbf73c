"""Short functions for tests, and random ones whose loops depend on one another in any way."""

import textwrap

from foldry.formats.tvmscript import parse

SIGNATURE = 'A: T.Buffer((8, 8), "int32"), B: T.Buffer((8, 8), "int32")'


def script(body, signature=SIGNATURE):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"@T.prim_func(s_tir=True)\ndef main({signature}):\n{body}\n"


def function_of(body, signature=SIGNATURE):
    return parse(script(body, signature)).functions[0]


def random_body(random):
    """Valid as Python too, given arrays for A, B and S: that is the reference."""

    def integer(names, depth=2):
        if not depth or random.random() < 0.3:
            return random.choice([*names, *names, str(random.randint(0, 4))])
        a, b, n = integer(names, depth - 1), integer(names, depth - 1), random.randint(2, 4)
        return random.choice(
            [
                f"({a} + {b})",
                f"({a} - {b})",
                f"({a} * {n} + {b})",
                f"({a} // {n})",
                f"({a} % {n})",
                f"T.min({a}, {b})",
                f"T.max({a}, {b})",
            ]
        )

    def element(names):
        i, j = (random.choice([*names, *names, f"{integer(names)} % 8"]) for _ in range(2))
        return random.choice([f"A[{i}, {j}]", f"B[{i}, {j}]", f"B[{i}, {j}]", "S[0]", f"S[{i}]"])

    def condition(names):
        left = element(names) if random.random() < 0.2 else integer(names)
        return f"{left} {random.choice(['<', '<=', '==', '!='])} {names[-1]} + {integer(names, 1)}"

    def statement(names, depth):
        kind = random.random() if names else 0
        if depth == 4 or kind > 0.55:
            return f"{element(names)} = ({element(names)} * 3 + {integer(names)}) % 101"
        if kind < 0.4:
            name = f"i{depth}"
            extent = random.choice(["1", "5", "8", *names])
            head, names = f"for {name} in range({extent}):", [*names, name]
        else:
            head = f"if {condition(names)} {random.choice(['and', 'or'])} {condition(names)}:"
        inner = [statement(names, depth + 1) for _ in range(random.randint(1, 2))]
        return head + "\n" + textwrap.indent("\n".join(inner), "    ")

    return "for z in range(8):\n    S[z] = z\n" + statement([], 0)
