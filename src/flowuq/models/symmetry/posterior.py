"""Which template, moved how, gave these readings: a posterior over templates × group elements."""

from dataclasses import dataclass

import torch
from torch import Tensor

from flowuq.models.symmetry.group import GridGroup
from flowuq.models.symmetry.templates import Templates
from flowuq.numerics.chunks import row_chunks
from flowuq.numerics.sampling import stratified_indices

SHORTEST_LIST, LONGEST_LIST = 16, 128
MOST_SCREENED_READINGS = 256
# Screening takes readings as independent, which overstates the evidence.
SCREENING_TEMPERATURE = 3.0
RULED_OUT = 12.0
"""A template whose log prior is this far below the best is not screened."""
DEGREES_OF_FREEDOM = 6.0
"""Of the Student's t that lets a field be further from every template than training fields were."""
LEAST_WEIGHT = 2e-4


@dataclass(frozen=True, eq=False)
class CanvasReadings:
    values: Tensor
    """(rows, readings), NaN where missing."""
    channels: Tensor
    """(readings,): where on the canvas each was taken."""
    cells: Tensor
    noise_variance: Tensor
    """(readings,)."""
    context: Tensor
    """(rows, parameters)."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """For one row, a mixture of Gaussian fields, one for each hypothesis that has any weight."""

    group: GridGroup
    templates: Templates
    weights: Tensor
    """(hypotheses,)."""
    template: Tensor
    element: Tensor
    latent_mean: Tensor
    """(hypotheses, rank)."""
    latent_root: Tensor
    """(hypotheses, rank, rank): R with covariance RᵀR."""
    inflation: Tensor
    """(hypotheses,): of all variances, by how badly the readings fit."""

    def moments(self, channels: int) -> Tensor:
        """(3, channels, cells): the first channels' mean, variance, and its residual part."""
        values = channels * self.group.cells
        sums = torch.zeros(4, channels, self.group.cells, dtype=torch.float64)
        weights = self.weights.double() / self.weights.double().sum()
        for template in self.template.unique():
            mean, modes, residual = self._parts(template, values)
            members = (self.template == template).nonzero()[:, 0]
            for chunk in row_chunks(len(members), modes.numel(), 2**21):
                own = members[chunk]
                inflation = self.inflation[own, None]
                variance = (self.latent_root[own] @ modes).square_().sum(1) + residual
                parts = (
                    mean + self.latent_mean[own] @ modes,
                    inflation * variance,
                    inflation * residual,
                )
                each = torch.cat(parts, 1).view(len(own), 3 * channels, -1)
                each = self.group.apply(self.element[own], each).unflatten(1, (3, -1)).double()
                sums[:3] += torch.tensordot(weights[own], each, 1)
                sums[3] += torch.tensordot(weights[own], each[:, 0].square(), 1)
        sums[1] += (sums[3] - sums[0].square()).clamp(min=0)
        return sums[:3].float()

    def sample(self, channels: int, count: int, generator: torch.Generator) -> Tensor:
        """(count, channels, cells): whole fields, each from one hypothesis."""
        picks = torch.multinomial(self.weights, count, replacement=True, generator=generator)
        fields = torch.randn(count, channels * self.group.cells, generator=generator)
        normal = torch.randn(count, 1, self.latent_mean.shape[1], generator=generator)
        size = self.inflation[picks, None].sqrt()
        latent = self.latent_mean[picks] + size * (normal @ self.latent_root[picks])[:, 0]
        for template in self.template[picks].unique():
            own = self.template[picks] == template
            mean, modes, residual = self._parts(template, fields.shape[1])
            fields[own] = mean + latent[own] @ modes + size[own] * residual.sqrt() * fields[own]
        return self.group.apply(self.element[picks], fields.view(count, channels, -1))

    def _parts(self, template: Tensor, values: int) -> tuple[Tensor, Tensor, Tensor]:
        every, own = self.templates, (int(template), slice(values))
        return every.mean[own], every.modes[own].T, every.residual[own]


def posteriors(group: GridGroup, templates: Templates, seen: CanvasReadings) -> list[Posterior]:
    """One for each row: screen every hypothesis cheaply, then weigh a shortlist exactly."""
    log_prior = templates.log_prior(seen.context)
    shortlists, log_chances = _screen(group, templates, seen, log_prior)
    log_priors = log_prior.gather(1, shortlists // group.order) - log_chances
    return [
        _weigh(group, templates, seen, values, shortlist[prior.isfinite()], prior[prior.isfinite()])
        for values, shortlist, prior in zip(seen.values, shortlists, log_priors, strict=True)
    ]


def _screen(
    group: GridGroup, templates: Templates, seen: CanvasReadings, log_prior: Tensor
) -> tuple[Tensor, Tensor]:
    """Sample hypotheses without replacement by their scores; each is template × order + element.

    Returns (rows, shortlist) hypotheses and the log-probability that each had of being picked
    (Gumbel top-k). Dividing by that keeps a diffuse posterior diffuse, which the best few would
    not. All rows share the same random numbers, so no row's result depends on another.
    """
    used = stratified_indices(len(seen.cells), MOST_SCREENED_READINGS)
    # More readings than that are dearer to weigh, and leave fewer hypotheses in doubt.
    size = max(SHORTEST_LIST, LONGEST_LIST * len(used) // len(seen.cells))
    values, cells = seen.values[:, used], seen.cells[used]
    # The log-likelihood is linear in (y², y, 1), so one product scores all rows and elements.
    features = torch.stack([values.square(), values, values.isfinite()], 2).nan_to_num()
    features = features.flatten(1).float()
    generator = torch.Generator().manual_seed(0)
    gumbel = -torch.empty(len(templates.mean), group.order).exponential_(generator=generator).log()
    keys = torch.full((len(values), size + 1), -torch.inf)
    hypotheses = torch.zeros_like(keys, dtype=torch.long)
    possible = log_prior > log_prior.amax(1, keepdim=True) - RULED_OUT
    noise = torch.zeros(templates.mean.shape[1] // group.cells)
    noise.scatter_reduce_(0, seen.channels, seen.noise_variance, "amax")
    tables = {
        template: _screening_table(templates, template, noise.repeat_interleave(group.cells))
        for template in possible.any(0).nonzero()[:, 0].tolist()
    }

    for chunk in row_chunks(group.order, max(len(used), len(values) // 4), 2**20):
        elements = torch.arange(chunk.start, chunk.stop)
        index = group.source(elements, cells) + seen.channels[used] * group.cells
        for template, weights in tables.items():
            rows = possible[:, template].nonzero()[:, 0]
            table = weights.index_select(0, index.flatten()).view(len(index), -1)
            scores = torch.addmm(gumbel[template, chunk], features[rows], table.T)
            best, at = scores.topk(min(size + 1, len(elements)), sorted=False)
            best += log_prior[rows, template, None]
            keys[rows], kept = torch.cat([keys[rows], best], 1).topk(size + 1)
            both = torch.cat([hypotheses[rows], elements[at] + template * group.order], 1)
            hypotheses[rows] = both.gather(1, kept)

    hypotheses, margin = hypotheses[:, :-1], keys[:, :-1] - keys[:, -1:]
    return hypotheses, (-(-(margin - gumbel.take(hypotheses)).exp()).expm1()).log()


def _screening_table(templates: Templates, template: int, noise_variance: Tensor) -> Tensor:
    """(values, 3): the weights of (y², y, 1) in the log-likelihood of reading y at each value."""
    mean = templates.mean[template]
    # The last term bounds the weights, so that float32 can add them up.
    precision = 1 / (templates.variance[template] + noise_variance + 1e-4 * mean.square())
    constant = (precision.log() - precision * mean.square()) / 2
    return torch.stack([precision / -2, precision * mean, constant], 1) / SCREENING_TEMPERATURE


def _weigh(
    group: GridGroup,
    templates: Templates,
    seen: CanvasReadings,
    values: Tensor,
    hypotheses: Tensor,
    log_prior: Tensor,
) -> Posterior:
    """Condition each hypothesis on one row's readings, through Woodbury's identity."""
    template, element = hypotheses // group.order, hypotheses % group.order
    known = values.isfinite()
    index = group.source(element, seen.cells[known]) + seen.channels[known] * group.cells
    index += template[:, None] * templates.mean.shape[1]
    whiten = (templates.residual.take(index) + seen.noise_variance[known]).double().rsqrt()
    error = (values[known] - templates.mean.take(index)) * whiten
    modes = torch.nn.functional.embedding(index, templates.modes.flatten(0, 1)) * whiten[..., None]
    identity = torch.eye(modes.shape[2], dtype=modes.dtype)
    cholesky = torch.linalg.cholesky(modes.mT @ modes + identity)
    explained = torch.linalg.solve_triangular(cholesky, modes.mT @ error[..., None], upper=False)
    misfit = (error.square().sum(1) - explained.square().sum((1, 2))).clamp(min=0)

    freedom = DEGREES_OF_FREEDOM + int(known.sum())
    log_volume = cholesky.diagonal(dim1=1, dim2=2).log().sum(1) - whiten.log().sum(1)
    log_evidence = -log_volume - freedom / 2 * (misfit / DEGREES_OF_FREEDOM).log1p()
    weights = (log_prior + log_evidence).softmax(0)
    kept = weights > LEAST_WEIGHT
    root = torch.linalg.solve_triangular(cholesky[kept], identity, upper=False)
    return Posterior(
        group,
        templates,
        weights=(weights[kept] / weights[kept].sum()).float(),
        template=template[kept],
        element=element[kept],
        latent_mean=(explained[kept].mT @ root)[:, 0].float(),
        latent_root=root.float(),
        inflation=((DEGREES_OF_FREEDOM + misfit[kept]) / freedom).float(),
    )
