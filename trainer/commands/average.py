"""`skyspot average`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from edge.errors import UserError
from trainer.commands.data import DatasetPath

MIN_SHARE_OF_WORST = 0.9


def average(
    dataset: DatasetPath,
    runs: Annotated[
        list[Path], Argument(help="Runs or checkpoints. Repeat one to give it more weight.")
    ],
    out: Annotated[Path, Option(help="The folder for best.safetensors.")] = Path("runs/average"),
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Average the weights of runs that were trained on from one another."""
    from edge.console import console
    from trainer.checkpoint import Checkpoint, Origin, load_checkpoint, mean_of
    from trainer.training.hardware import choose_hardware
    from trainer.training.start import training_data
    from trainer.training.validate import Validation, validate

    if len(set(runs)) < 2:
        raise UserError("Give two or more runs to average.")
    if any(out.glob("*.safetensors")):
        raise UserError(f"{out} already holds a model. Choose another folder with --out.")
    hardware, members = choose_hardware(device), {run: load_checkpoint(run) for run in runs}
    mean = mean_of([members[run] for run in runs])
    held_out = {
        tuple(sorted(each.header.origin.val_clips))
        for each in members.values()
        if each.header.origin
    }
    if len(held_out) > 1:
        raise UserError("These runs differ in --val-clip, so no images are unseen by them all.")
    clips = next(iter(held_out), ())
    data, _, val = training_data(dataset, clips)
    if tuple(data.labels) != mean.header.spec.labels:
        raise UserError(f"{dataset} has other classes. Give the dataset that the runs trained on.")

    def score(name: object, checkpoint: Checkpoint) -> Validation:
        result = validate(
            checkpoint.network().to(hardware.device), checkpoint.header, val, hardware
        )
        console.print(f"COCO AP {result.ap:5.2f}  {name}")
        return result

    worst = min(score(*each).ap for each in members.items())
    result = score("their mean", mean)
    if result.ap < MIN_SHARE_OF_WORST * worst:
        raise UserError(
            "The mean is far worse than each run, so nothing was written. "
            "Average only runs that were trained on from one another with --from."
        )
    origin = Origin.of(out, dataset, clips)
    header = result.header.model_copy(update={"origin": origin})
    Checkpoint(header, mean.weights).save(out / "best.safetensors")
    console.print(f"Next: skyspot export {out}")
