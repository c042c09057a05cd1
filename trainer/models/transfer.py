"""Starting a network from the weights of one with other classes, or another backbone."""

import torch

from edge.labels import map_labels
from trainer.checkpoint import Checkpoint
from trainer.models.build import Network, build_network, plain_network
from trainer.models.spec import ModelSpec


def transfer(source: Checkpoint, spec: ModelSpec) -> Network:
    """Copy all weights. A class that the source knows keeps its head; a new one starts afresh.

    So does what another backbone lacks: some layers of the lean one, and all of the slim one.
    """
    network = build_network(spec)
    weights, learnt = network.state_dict(), plain_network(source.network()).state_dict()
    is_same = spec.backbone == source.header.spec.backbone
    fresh = () if is_same else "trunk.stem." if spec.backbone == "lean" else "trunk."
    known = source.header.spec.labels
    origins = torch.tensor(map_labels(spec.labels, known))
    for name, tensor in weights.items():
        if (stored := learnt.get(name)) is None or name.startswith(fresh):
            continue
        if ".classes." in name:
            by_class = tensor.unflatten(0, (-1, len(spec.labels)))
            by_class[:, origins >= 0] = stored.unflatten(0, (-1, len(known)))[
                :, origins[origins >= 0]
            ]
        else:
            tensor.copy_(stored)
    return network
