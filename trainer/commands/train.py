"""`skyspot train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from edge.errors import UserError
from trainer.commands.data import DatasetPath

DEFAULT_RUN = Path("runs/train")
MODEL, RECIPE, PAPER = "Model", "Recipe", "Sample balance and weight-GAN"


def train(
    dataset: DatasetPath,
    out: Annotated[
        Path, Option(help="The run's folder. The same command continues a run there.")
    ] = DEFAULT_RUN,
    start: Annotated[
        str | None,
        Option(
            "--from", help="First weights: shipped (the default), imagenet, random or a checkpoint."
        ),
    ] = None,
    minutes: Annotated[
        float | None, Option(help="Time budget; the schedule fits itself to it.")
    ] = None,
    steps: Annotated[
        int | None, Option(help="Step budget. Default: about 20 passes over the data.")
    ] = None,
    pause_after: Annotated[
        float | None, Option(min=0, help="Save and stop after this many minutes.")
    ] = None,
    val_clip: Annotated[
        list[str] | None, Option(help="Validate on this clip. Repeat for more.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    seed: int = 0,
    architecture: Annotated[
        str | None, Option(help="flight, or the paper's fpn.", rich_help_panel=MODEL)
    ] = None,
    backbone: Annotated[
        str | None,
        Option(help="slim, lean, mobilenetv4, or resnet18, 50 or 101.", rich_help_panel=MODEL),
    ] = None,
    size: Annotated[
        int | None, Option(help="A frame's long side at the input (1280).", rich_help_panel=MODEL)
    ] = None,
    teacher: Annotated[
        Path | None, Option(help="A checkpoint to distil from.", rich_help_panel=MODEL)
    ] = None,
    unlabelled: Annotated[
        Path | None, Option(help="More frames for the teacher.", rich_help_panel=MODEL)
    ] = None,
    batch: Annotated[
        int | None, Option(help="Crops a step on each rank.", rich_help_panel=RECIPE)
    ] = None,
    crop: Annotated[
        int | None, Option(help="A crop's side in pixels.", rich_help_panel=RECIPE)
    ] = None,
    zoom: Annotated[
        float | None, Option(help="Scale crops by up to this factor.", rich_help_panel=RECIPE)
    ] = None,
    close_ups: Annotated[
        float | None, Option(help="Share of crops at up to twice that.", rich_help_panel=RECIPE)
    ] = None,
    rare_classes: Annotated[
        float | None,
        Option(help="0 follows the label counts; 1 evens out the classes.", rich_help_panel=RECIPE),
    ] = None,
    restyled_share: Annotated[
        float | None,
        Option(help="Share of crops in any hue, tone and sharpness.", rich_help_panel=RECIPE),
    ] = None,
    dropout: Annotated[
        float | None,
        Option(help="Share of the deep channels that each crop loses.", rich_help_panel=RECIPE),
    ] = None,
    optimiser: Annotated[str | None, Option(help="muon or adamw.", rich_help_panel=RECIPE)] = None,
    learning_rate: Annotated[
        float | None, Option(help="The peak rate.", rich_help_panel=RECIPE)
    ] = None,
    weight_decay: Annotated[float | None, Option(rich_help_panel=RECIPE)] = None,
    pasted_share: Annotated[
        float | None, Option(help="Share of crops with people pasted in.", rich_help_panel=RECIPE)
    ] = None,
    rendered_share: Annotated[
        float | None, Option(help="Share of crops from the demo's scenes.", rich_help_panel=RECIPE)
    ] = None,
    hard_negatives: Annotated[
        float | None,
        Option(
            help="Share of crops round the first weights' false alarms.", rich_help_panel=RECIPE
        ),
    ] = None,
    validations: Annotated[
        int | None, Option(help="How often to validate.", rich_help_panel=RECIPE)
    ] = None,
    assigner: Annotated[
        str | None, Option(help="aligned, atss or balance.", rich_help_panel=PAPER)
    ] = None,
    k: Annotated[
        int | None, Option(help="Candidates for each object.", rich_help_panel=PAPER)
    ] = None,
    delta1: Annotated[
        float | None, Option(help="Easy negatives a positive.", rich_help_panel=PAPER)
    ] = None,
    delta2: Annotated[
        float | None, Option(help="Hard negatives a positive.", rich_help_panel=PAPER)
    ] = None,
    weight_gan: Annotated[
        int,
        Option(
            min=0,
            help="Then add the weight-GAN, trained for this many steps.",
            rich_help_panel=PAPER,
        ),
    ] = 0,
) -> None:
    """Train a detector, or fine-tune the shipped one."""
    from edge.console import console
    from edge.validation import from_options
    from trainer.checkpoint import Header, Origin, load_checkpoint
    from trainer.training import loop
    from trainer.training.enhance import FOLDER, train_enhanced
    from trainer.training.hardware import choose_hardware, process_group
    from trainer.training.recipe import Recipe
    from trainer.training.start import (
        backbone_of_run,
        first_network,
        load_teacher,
        training_data,
        unlabelled_samples,
    )

    recipe = from_options(
        Recipe,
        steps=steps,
        minutes=minutes,
        batch=batch,
        crop=crop,
        optimiser=optimiser,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        assigner=assigner,
        k=k,
        delta1=delta1,
        delta2=delta2,
        zoom=zoom,
        close_ups=close_ups,
        rare_classes=rare_classes,
        restyled_share=restyled_share,
        dropout=dropout,
        pasted_share=pasted_share,
        rendered_share=rendered_share,
        hard_negatives=hard_negatives,
        validations=validations,
        seed=seed,
    )
    if unlabelled and not teacher:
        raise UserError("--unlabelled frames need a --teacher to label them.")
    hardware = choose_hardware(device)
    console.quiet = hardware.rank > 0
    data, train_split, val_split = training_data(dataset, val_clip or ())
    if not backbone and start in (None, "shipped") and architecture != "fpn":
        backbone = backbone_of_run(out)
    network, spec, terms, is_trained, original = first_network(
        start,
        seed,
        labels=data.labels,
        architecture=architecture,
        backbone=backbone,
        size=size,
    )
    recipe = recipe.fitted(len(train_split), spec.size, hardware.ranks, is_trained)
    mentor = load_teacher(teacher, spec) if teacher else None
    terms = tuple(
        dict.fromkeys(filter(None, (*terms, *(mentor.header.terms if mentor else ()), data.terms)))
    )
    origin = Origin.of(out, dataset, val_clip or ())
    job = loop.Job(
        Header(spec=spec, terms=terms, origin=origin),
        recipe,
        train_split,
        val_split,
        out,
        start or "default",
        mentor,
        unlabelled_samples(unlabelled) if unlabelled else (),
        pause_after,
        original,
    )
    console.print(
        f"Training on {len(train_split)} images and validating on {len(val_split)}, "
        f"with {hardware}."
    )
    with process_group(hardware):
        state = loop.train(network, job, hardware)
        if weight_gan and state.progress >= 1:
            moved = Origin.of(out / FOLDER, dataset, origin.val_clips)
            job = replace(job, header=job.header.model_copy(update={"origin": moved}))
            out, state = train_enhanced(load_checkpoint(out), job, weight_gan, hardware)
    if state.progress < 1:
        console.print(f"Paused at {state.progress:.0%}. The same command continues the run.")
    else:
        console.print(f"Best COCO AP {state.best_ap:.2f}. Next: skyspot export {out}")
