"""Which of a model's layers were fused, and why the others were not."""

from torch import nn

from lapwave.acceleration.models import Forward, is_message_passing
from lapwave.messages.outcomes import Outcome


def acceleration_report(model: nn.Module) -> str:
    """A line for each message-passing layer, on how its last call ran."""
    lines = []
    for name, module in model.named_modules():
        if is_message_passing(module):
            forward = vars(module).get("forward")
            outcome = forward.outcome if isinstance(forward, Forward) else "not accelerated"
            lines.append((f"{name} ({type(module).__name__})".strip(), _verdict(outcome)))
    if not lines:
        return "The model has no `MessagePassing` layer. Only its dense products, ReLU and dropout are accelerated."
    width = max(len(name) for name, _ in lines)
    fused = sum(verdict == "fused" for _, verdict in lines)
    return "\n".join(
        [f"{fused} of {len(lines)} layers fused", *(f"{name:{width}}  {verdict}" for name, verdict in lines)]
    )


def _verdict(outcome: Outcome | str) -> str:
    if isinstance(outcome, str):
        return f"as before: {outcome}"
    causes = []
    if outcome.tiled:
        causes.append(f"on tiles of edges for {', '.join(sorted(outcome.tiled))}")
    if outcome.held:
        causes.append(f"holds edges × features for {', '.join(sorted(outcome.held))}")
    if causes:
        return ("partly fused; " if outcome.kernels else "") + "; ".join(causes)
    return "fused" if outcome.kernels else "as before: it passed no float32 or float64 messages along two edges or more"
