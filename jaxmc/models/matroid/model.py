"""Bases, independent sets and spanning sets, each as the weighted independent sets of some matroid."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from flint import fmpq, fmpq_poly

from jaxmc.chains.scans.law import EdgeLaw
from jaxmc.core import checks
from jaxmc.core.curves import Curve
from jaxmc.core.goal import Budget, Goal
from jaxmc.core.graphs import graph_and_weights
from jaxmc.core.model import Guarantee, Model, Probabilities, StartedChain, Subproblem
from jaxmc.core.seeds import Seed
from jaxmc.core.theorems import BirthAndDeath, Telescope, log_binomial
from jaxmc.core.totals import Totals
from jaxmc.matroids.base import Matroid, as_matroid
from jaxmc.matroids.graphic import GraphicMatroid
from jaxmc.methods import determinants
from jaxmc.methods.determinants import Rounded
from jaxmc.models.log_concave import LogConcaveModel
from jaxmc.models.product import free_sets
from jaxmc.models.product.curve import of_complements
from jaxmc.models.product.model import ProductModel
from jaxmc.models.product.parts import Split, merged, product
from jaxmc.models.product.totals import cheap_top

if TYPE_CHECKING:
    from jaxmc.chains.annealer import AnnealingPath

UPDATE_BUDGET = 0.06  # for each element of a basis: the nanoseconds of a scan's update at which exchanges are as quick


class MatroidModel(LogConcaveModel, ProductModel):
    """The independent sets of `item_matroid`; or, if `kept` lists some elements, their complements within `kept`."""

    kept: Sequence[int] | None = None

    def __init__(self, matroid: Matroid, weights: object = None, size: object = None, fugacity: object = 1) -> None:
        super().__init__(matroid.ground, weights, size, fugacity)
        self.matroid, self.item_matroid, self.graph = matroid, matroid, getattr(matroid, "graph", None)

    def complement_within(self, matroid: Matroid, kept: Sequence[int]) -> None:
        """Make the states spanning sets of `matroid`. The items are then the elements `kept` that a state lacks."""
        self.matroid, self.ground, self.graph, self.kept = (
            matroid,
            matroid.ground,
            getattr(matroid, "graph", None),
            kept,
        )
        self.size = None if self.state_size is None else len(kept) - self.state_size
        self.kind_of_set = "a spanning set"

    @property
    def element_of(self) -> np.ndarray:
        """The element that each item stands for."""
        return np.arange(self.items) if self.kept is None else np.array(self.kept, int)

    def to_items(self, elements: list[int]) -> list[int] | None:
        if self.kept is None:
            return elements
        present = set(elements)
        return [item for item, e in enumerate(self.kept) if e not in present] if present <= set(self.kept) else None

    def to_elements(self, state: Iterable[int]) -> list[int]:
        return sorted(state) if self.kept is None else np.delete(self.element_of, list(state)).tolist()

    def count(self, goal: Goal, by_size: bool) -> Totals:
        found = super().count(goal, by_size)
        if by_size and found.by_size and self.kept is not None:
            return replace(found, by_size=found.by_size.complemented(self.items))
        return found

    def curve(self, over: list[fmpq], goal: Goal) -> Curve:
        if self.kept is None or self.state_size is not None:
            return super().curve(over, goal)
        return of_complements(IndependentSets(self.item_matroid, weights=self.weights), over, goal)

    @property
    def untruncated(self) -> ProductModel:
        whole = self.item_matroid.untruncated
        return self if whole is self.item_matroid else IndependentSets(whole, weights=self.weights)

    def split(self, merge: bool | None) -> Split:
        (support, matroid), weights = self.support, self.every_weight
        result, in_basis = Split([], Counter()), set(matroid.first_basis)
        for component in (part.tolist() for part in matroid.components()):
            own, rank = [weights[support[item]] for item in component], len(in_basis.intersection(component))
            if rank == len(own):
                result.free.update(own)
            elif rank:
                piece = matroid if len(own) == len(matroid) else matroid.minor(component, [])
                classes = piece.parallel_classes()
                # Merging a few small classes would give an unweighted matroid weights, which slow its chains.
                slight = len(classes) > 0.9 * len(piece) and max(map(len, classes)) <= 3 and len(set(own)) == 1
                if len(classes) < len(piece) and (merge or not slight):
                    keep, own = merged(own, classes)
                    piece = piece.minor(keep, [])
                if len(own) == 1:
                    result.free.update(own)
                else:
                    result.parts.append(IndependentSets(piece, weights=own))
        return result

    @property
    def _is_uniform(self) -> bool:
        """For a part, which has no coloops, and so is a circuit if its corank is one."""
        return self.item_matroid.is_uniform() or self.largest == self.items - 1

    def _listed_totals(self, sizes: range, seconds: float) -> list[fmpq] | None:
        sets = math.exp(min(max(log_binomial(self.items, size) for size in sizes), 600))
        if sets * min(len(sizes), math.sqrt(2 * self.items)) * self.item_matroid.test_seconds > seconds:
            return None
        weights, listings = self.weights, map(self.item_matroid.sets_of_size, sizes)
        if weights is None:
            return [fmpq(sum(1 for _ in listing)) for listing in listings]
        return [fmpq(sum(math.prod(weights[i] for i in own) for own in listing)) for listing in listings]

    def exact_polynomial(self, degree: int, seconds: float) -> fmpq_poly | None:
        if (degree := min(degree, self.largest)) <= 1 or self._is_uniform:
            return free_sets.polynomial(Counter(self.every_weight), degree)
        terms = self._listed_totals(range(degree + 1), seconds)
        return None if terms is None else fmpq_poly(terms)

    def exact_total(self, fugacity: fmpq, seconds: float) -> fmpq | None:
        if self._is_uniform:
            return free_sets.total(Counter(self.every_weight), self.largest, fugacity)
        return super().exact_total(fugacity, seconds)

    def exact_coefficient(self, size: int, budget: Budget) -> fmpq | Rounded | None:
        weights = self.every_weight
        if self._is_uniform or size <= 1:
            return free_sets.coefficient(Counter(weights), size)
        if size == self.largest and (trees := self.item_matroid.as_trees()):
            own = [1 / weight for weight in weights] if trees.outside else weights
            if (found := determinants.spanning_trees(trees.ends, own, budget)) is not None:
                return found * product(weights, fmpq(1)) if trees.outside else found
        terms = self._listed_totals(range(size, size + 1), budget.seconds)
        return None if terms is None else terms[0]

    def quick_log_total(self) -> float | None:
        if not self.state_size or self.state_size != self.largest:
            return None
        hurried = Goal("auto", rel_error=0.1, confidence=0.95, seed=0, max_seconds=0.1)
        top = cheap_top(self, self.untruncated.split(None), hurried)
        return None if top is None else top.log_interval[1] + self.largest * checks.log(self.fugacity)

    def surprise(self, state: Sequence[int], log_total: float | None = None) -> float:
        if log_total is None and (size := self.state_size) is not None:  # no set outweighs the greedy one
            heaviest, greedy = (self.log_weights[items[:size]].sum() for items in (self.by_weight, self.heavy_set))
            log_total = self.log_total_bounds()[1] - (heaviest - greedy)
        return super().surprise(state, log_total)

    def annealing_paths(self, subproblem: Subproblem, seed: Seed) -> "list[AnnealingPath]":
        from jaxmc.models.matroid.annealing import dual_path, matroid_path

        path = matroid_path(self, self.largest if subproblem.size is None else subproblem.size, seed)
        if subproblem.size == self.largest and not subproblem.each and self.item_matroid.has_quick_dual():
            path = replace(path, rival=lambda: dual_path(self, seed))
        return [path]

    def edge_law(self) -> EdgeLaw | None:
        """An edge can join a forest only if it is free, and leave a connected subgraph only if it is not."""
        if self.state_size is not None or (trees := self.item_matroid.as_trees()) is None:
            return None
        odds = np.stack([self.log_activities, np.full(self.items, -np.inf)])
        return EdgeLaw(
            "closed" if trees.outside else "open",
            trees.ends,
            odds[::-1] if trees.outside else odds,
            np.isin(np.arange(self.items), self.heavy_set),
            budget=UPDATE_BUDGET * self.largest,
            element_of=self.element_of,
            elements=len(self.ground),
            complemented=self.kept is not None,
        )

    def telescope(self, subproblem: Subproblem, first_error: float, seed: Seed) -> Telescope:
        from jaxmc.models.matroid.annealing import matroid_telescope

        return matroid_telescope(self, subproblem.size or self.largest, seed)

    def reference_chain(self, state: Sequence[int], seed: Seed) -> StartedChain:
        from jaxmc.models.matroid.chains import complemented, down_up_chain

        log_fugacity = checks.log(self.fugacity) if self.state_size is None else None
        started = down_up_chain(self.item_matroid, self.log_weights, log_fugacity, state, seed)
        return started if self.kept is None else complemented(started, self.element_of, len(self.ground))

    def other_dynamics(self) -> dict[str, Callable[[], Model]]:
        from jaxmc.models.matroid.dynamics import matroid_dynamics

        return matroid_dynamics(self)

    def by_symmetry(self) -> BirthAndDeath | None:
        """On a uniform matroid with equal weights, the number of members that the start lacks."""
        (support, matroid), r = self.support, self.state_size
        if not r or not matroid.is_uniform() or len({self.every_weight[item] for item in support}) > 1:
            return None
        n = len(support)
        new, choices = np.arange(min(r, n - r) + 1.0), r * (n - r + 1)
        return BirthAndDeath((r - new) * (n - r - new) / choices, new**2 / choices, n / choices)

    def draw(self, out: np.ndarray, epsilon: float, batch: int, seed: Seed) -> Guarantee | None:
        from jaxmc.methods.scans.from_the_past import draw_if_quicker
        from jaxmc.models.matroid.blocks import draw_blocks
        from jaxmc.models.matroid.trees import draw_trees

        exchanges, seed = self.theorems(self.surprise(self.default_start()))[0].steps(epsilon), seed.child("exact")
        if draw_blocks(self, out, seed) or draw_trees(self, out, seed, exchanges):
            return Guarantee("exact")
        return draw_if_quicker(self, out, epsilon, batch, seed)

    def probabilities(self, abs_error: float, seed: Seed) -> Probabilities | None:
        support, matroid = self.support
        if self.state_size != self.item_matroid.rank() or (trees := matroid.as_trees()) is None:
            return None
        weights = [self.weights[item] if self.weights else fmpq(1) for item in support]
        found = determinants.tree_marginals(trees.ends, [1 / w for w in weights] if trees.outside else weights)
        if found is None:
            return None
        inside, value = np.zeros(self.items), np.zeros(len(self.ground))
        inside[support] = 1 - found if trees.outside else found
        value[self.element_of] = inside if self.kept is None else 1 - inside
        return Probabilities(value, np.zeros(len(value)))


class Bases(MatroidModel):
    """The bases of `matroid`, each weighing the product of its elements' `weights`.

    `weights` is a sequence in the elements' order, a mapping from their labels, or the name of an edge attribute.

    >>> import jaxmc
    >>> jaxmc.count(jaxmc.Bases(jaxmc.UniformMatroid(2, 3), weights=[1, 2, 3])).value
    '11'
    """

    name = "bases"

    def __init__(self, matroid: Matroid, weights: object = None) -> None:
        super().__init__(as_matroid(matroid), weights, matroid.rank())


class SpanningTrees(MatroidModel):
    """The spanning trees of `graph`, with `weights` as for `Bases`. A graph that is not connected has none.

    >>> import jaxmc, networkx as nx
    >>> jaxmc.count(jaxmc.SpanningTrees(nx.complete_graph(5))).value
    '125'
    """

    name = "trees"

    def __init__(self, graph: object, weights: object = None) -> None:
        graph, weights = graph_and_weights(graph, weights)
        super().__init__(matroid := GraphicMatroid(graph), weights, matroid.rank())
        if matroid.rank() < len(graph.vertices) - 1:
            self.impossible = "the graph is not connected"


class IndependentSets(MatroidModel):
    """The independent sets of `matroid`, all or those of one `size`. For a graph's matroid they are its forests.

    A set I weighs `fugacity`^|I| times the product of its elements' `weights`, which are given as for `Bases`.

    >>> import jaxmc, networkx as nx
    >>> jaxmc.count(jaxmc.IndependentSets(jaxmc.GraphicMatroid(nx.cycle_graph(3)), fugacity=2)).value
    '19'
    """

    name = "independent-sets"

    def __init__(self, matroid: Matroid, size: int | None = None, fugacity: object = 1, weights: object = None) -> None:
        super().__init__(as_matroid(matroid), weights, size, fugacity)


class SpanningSets(MatroidModel):
    """The sets that hold a basis of `matroid`, all or those of one `size`: a graph's connected spanning subgraphs.

    >>> import jaxmc, networkx as nx
    >>> model = jaxmc.SpanningSets(jaxmc.GraphicMatroid(nx.complete_graph(4)), size=4)
    >>> model.size, jaxmc.count(model).value
    (4, '15')
    """

    name = "spanning-sets"

    def __init__(self, matroid: Matroid, size: int | None = None) -> None:
        left_out = None if size is None else len(as_matroid(matroid)) - checks.whole(size, "size")
        super().__init__(as_matroid(matroid).dual(), size=left_out and max(left_out, 0))
        self.complement_within(matroid, range(len(matroid)))
        if left_out and left_out < 0:
            self.size, self.impossible = len(matroid) - left_out, "no set has the size required"
