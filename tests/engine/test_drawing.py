import foldry
from tests.engine.rules.recurrence import cells
from tests.engine.support import parse


def drawing_of(rule, model):
    report = foldry.optimize(model, no_benchmark=True, no_verify=True).report
    return next(each.drawing for each in report.rewrites if each.rule == rule)


def spelled(boxes, position=-1):
    box = boxes[position]
    operands = ", ".join(spelled(boxes, each) for each in box.reads)
    return f"{box.label}({operands})" if operands else box.label


def test_a_drawing_has_what_went_and_what_came_and_nothing_around_them():
    text = "g (float[2] x) => (float[2] z) { a = Sin(x) y = Max(a, zero) z = Cos(y) }"
    drawing = drawing_of("fuse.relu", parse(text, zero=0.0))
    assert (spelled(drawing.before), spelled(drawing.after)) == ("y(Max(a, 0))", "y(Relu(a))")


def test_a_large_region_is_cut_short_and_says_so():
    drawing = drawing_of("recurrence.unrolled", cells.unrolled(length=8))
    (more,) = (box for box in drawing.before if box.kind == "more")
    assert int(more.label.split()[0]) > 100
    assert len(drawing.before) < 30
