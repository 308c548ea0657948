"""Says where a compiled model will not do as HugeCTR does."""

from collections.abc import Iterator, Sequence

from ._layers import Entry
from ._optimizer import OptParams
from ._settings import Solver

_TRUE_GRADIENTS = {
    "Scale": "Scale passes back the sum of its copies' gradients, and not only the first's",
    "PReLU_Dice": "PReLU_Dice passes back the terms between a batch's samples too",
}


def differences(
    solver: Solver,
    network: OptParams,
    tables: Sequence[OptParams],
    entries: Sequence[Entry],
    loss_weights: Sequence[float],
) -> Iterator[str]:
    optimizers, kinds = [network, *tables], {each["type"] for each in entries}
    for each in tables:
        moves_all = each.optimizer_type.name == "Adam" or each.has_momentum
        if moves_all and each.update_type.name != "Local":
            kind = f"{each.update_type.name} {each.optimizer_type.name}"
            yield f"{kind} becomes lazy, as Local is: only the rows in a batch move"
    if any(each.starts_above_zero for each in optimizers):
        yield (
            "AdaGrad's accumulator starts at initial_accu_value, where HugeCTR's starts at "
            "about 0 for any usual value; pass 0 for HugeCTR's numbers"
        )
    if any(each.misplaced for each in optimizers):
        yield "Ftrl does not read beta1 or beta2; give it beta, lambda1 and lambda2 by name"
    if solver.warmup_steps > 1 or solver.decay_start:
        if any(each.has_momentum for each in optimizers):
            yield "a change of the learning rate applies to the whole momentum at once"
        if any(each.optimizer_type.name == "Ftrl" for each in optimizers):
            yield "the schedule scales Ftrl's steps, where HugeCTR's also rescales all its weights"
    for kind in sorted(kinds & _TRUE_GRADIENTS.keys()):
        yield f"the true gradient is used: {_TRUE_GRADIENTS[kind]}"
    if any(each != 1 for each in loss_weights):
        yield "the true gradient is used: a loss's weight scales it, and not only the loss shown"
    if "PReLU_Dice" in kinds:
        yield "in scoring, PReLU_Dice takes its statistics from the first batch, and not from each"
