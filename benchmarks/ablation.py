"""What each expert and signal adds to the default model, and how it fares with very few labels."""

import functools
import statistics
from pathlib import Path

from benchmarks.draws import Case, fitted_draw
from benchmarks.harness import Bench, Result, percent, print_table

_CASES = {
    "banking77": Case("banking77", 385, 3000, classes=77),
    "clinc150": Case("clinc150", 750, classes=150),
    "huffpost": Case("huffpost", 400, 3000),
    "amazon_reviews": Case("amazon_reviews", 1500),
    "rotten_tomatoes": Case("rotten_tomatoes", 1500),
    "no encoder": Case("amazon_reviews", 1500, encoder="none"),
    "cora": Case("cora", 140, 1000, graph=True),
}
_FORTY_LABELS = {name: Case(name, 40, 4000, classes=4) for name in ("huffpost", "arxiv")}
_DRAWS_OF_FORTY = 10


def leaving_out(bench: Bench, case: Case, seed: int, _: Path) -> Result:
    """Returns the accuracy and log loss without each expert and signal, and under "" with all."""
    draw = fitted_draw(bench, case, seed)
    experts, signals = list(draw.stack.experts), draw.stack.blend.kinds
    several = [s for s in signals if sum(t.startswith(s.split("/")[0] + "/") for t in signals) > 1]
    logits = {name: draw.logits(name) for name in ["", *experts, *several]}
    return {name: [draw.accuracy(each), draw.log_loss(each)] for name, each in logits.items()}


def beside_its_experts(bench: Bench, case: Case, seed: int, _: Path) -> Result:
    draw = fitted_draw(bench, case, seed)
    alone = {name: draw.accuracy(draw.expert_logits(name)) for name in draw.stack.experts}
    return {"stack": draw.accuracy(draw.logits()), "best_expert": max(alone.values())}


def _change(draws: list[Result], name: str) -> str:
    """Returns the mean change in points of accuracy and, in brackets, in percent of log loss."""
    if not all(name in draw for draw in draws):
        return ""
    points = statistics.mean(100 * (draw[name][0] - draw[""][0]) for draw in draws)
    loss = statistics.mean(100 * (draw[name][1] / draw[""][1] - 1) for draw in draws)
    return f"{points:+.1f} ({loss:+.0f})"


def main() -> None:
    bench, bind = Bench.from_command_line("ablation", __doc__), functools.partial
    found = {}
    for name, case in _CASES.items():
        cells = [bench.cell(f"{name}/{s}", bind(leaving_out, bench, case, s)) for s in bench.seeds]
        if draws := list(filter(None, cells)):
            found[name] = draws
    whole = [percent(statistics.mean(draw[""][0] for draw in draws)) for draws in found.values()]
    names = sorted({name for draws in found.values() for name in draws[0]} - {""})
    lines = [[f"`{name}`", *(_change(draws, name) for draws in found.values())] for name in names]
    print_table(["left out", *found], [["nothing", *whole], *lines])

    lines = []
    for name, case in _FORTY_LABELS.items():
        measure = bind(beside_its_experts, bench, case)
        cells = [bench.cell(f"forty/{name}/{s}", bind(measure, s)) for s in range(_DRAWS_OF_FORTY)]
        if draws := list(filter(None, cells)):
            means = (statistics.mean(d[key] for d in draws) for key in ("stack", "best_expert"))
            worst = max(draw["best_expert"] - draw["stack"] for draw in draws)
            lines.append([f"`{name}`", *map(percent, means), percent(worst)])
    print_table(["40 labels", "stack", "each draw's best expert", "largest shortfall"], lines)


if __name__ == "__main__":
    main()
