"""`skyspot ablate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

from edge.commands.options import AsJson
from trainer.commands.data import DatasetPath


def ablate(
    dataset: DatasetPath,
    steps: Annotated[int, Option(min=1, help="Steps for each detector.")],
    gan_steps: Annotated[int, Option(min=1, help="Steps for each GAN, and for its refiner.")] = 300,
    seeds: Annotated[int, Option(min=1, help="Runs of each setting.")] = 2,
    k: Annotated[
        list[int] | None, Option(min=1, max=49, help="Repeat to sweep. Default: 5 to 15, odd.")
    ] = None,
    architecture: Annotated[
        str, Option(help="The paper's fpn, or flight, which is far cheaper.")
    ] = "fpn",
    backbone: Annotated[
        str | None, Option(help="Default: resnet18 for fpn, mobilenetv4 for flight.")
    ] = None,
    start: Annotated[str, Option("--from", help="imagenet, random or a checkpoint.")] = "imagenet",
    size: int | None = None,
    batch: int | None = None,
    crop: int | None = None,
    device: str = "auto",
    out: Annotated[Path, Option(help="The same command continues what is there.")] = Path(
        "runs/ablation"
    ),
    as_json: AsJson = False,
) -> None:
    """Repeat the sample-balance and weight-GAN paper's ablations at a chosen budget."""
    from edge.console import print_table
    from edge.validation import from_options
    from trainer.ablation import Ablation, as_rows
    from trainer.checkpoint import Header
    from trainer.training.hardware import choose_hardware
    from trainer.training.loop import Job
    from trainer.training.recipe import Recipe
    from trainer.training.start import first_network, training_data

    recipe, hardware = (
        from_options(Recipe, steps=steps, batch=batch, crop=crop, validations=1),
        choose_hardware(device),
    )
    data, train, val = training_data(dataset)
    wanted = {
        "labels": data.labels,
        "architecture": architecture,
        "backbone": backbone,
        "size": size,
    }
    _, spec, terms, _, original = first_network(start, 0, **wanted)
    job = Job(
        Header(spec=spec, terms=tuple(filter(None, (*terms, data.terms)))),
        recipe,
        train,
        val,
        out,
        start,
        original=original,
    )
    ablation = Ablation(
        lambda seed: first_network(start, seed, **wanted).network, job, gan_steps, hardware
    )
    tables = ablation.run(range(seeds), k or range(5, 16, 2))
    if as_json:
        print(json.dumps(tables))
    else:
        for title, table in tables.items():
            print_table(title, as_rows(table))
