"""The interface of each kernel, under the name that the catalog gives it.

A kernel's fingerprint holds its own interface and no other.
"""

from . import axes, boxes, layers, order, pairs, rows, running, tracts
from . import groups as grouping
from .axes import TileSwitches
from .loads import LoadSwitches
from .records import Interface
from .results import RequestSwitches
from .tasks import TaskSwitches

_WRITING = TaskSwitches, RequestSwitches
_READING = *_WRITING, LoadSwitches
_TILED = *_READING, TileSwitches

inner = outer = panel = Interface(axes.ReductionArguments, _TILED)
second_step = second_step_across = Interface(axes.MergeArguments, _WRITING)

pairs_stream = pairs_panel = Interface(pairs.PairArguments, (*_TILED, pairs.PairSwitches))
_OF_MATRICES = *_READING, pairs.MatrixSwitches
centre_stream = centre_panel = Interface(pairs.CentringArguments, _OF_MATRICES)
products_panel = Interface(pairs.ProductArguments, (*_OF_MATRICES, pairs.ProductSwitches))
gaps_stream = gaps_panel = Interface(pairs.GapArguments, _OF_MATRICES)
conclude_stream = conclude_panel = Interface(pairs.ConclusionArguments, _OF_MATRICES)

groups = Interface(grouping.GroupArguments, (*_TILED, grouping.GroupSwitches))

normalise_stream = normalise_panel = Interface(
    layers.SweepArguments, (*_TILED, layers.SweepSwitches)
)
channels = Interface(layers.ChannelArguments, (*_READING, layers.ChannelSwitches))

_FRAMED = *_READING, running.FrameSwitches
running_stream = Interface(running.RunningArguments, (*_FRAMED, running.RunningSwitches))
_IN_BLOCKS = *_FRAMED, running.BlockSwitches
scan_panel = Interface(running.ScanArguments, (*_IN_BLOCKS, running.ScanSwitches))
window_panel = Interface(running.WindowArguments, (*_IN_BLOCKS, running.WindowSwitches))
ranges_stream = ranges_panel = Interface(running.RangeArguments, (*_FRAMED, running.RangeSwitches))
_BOXED = *_FRAMED, boxes.BoxSwitches
box_stream = box_panel = Interface(boxes.BoxArguments, (*_BOXED, boxes.MergeSwitches))
network_stream = network_panel = Interface(boxes.BoxArguments, (*_BOXED, boxes.NetworkSwitches))
sweep = Interface(tracts.SweepingArguments, (*_READING, tracts.TractSwitches))
wavelet = Interface(tracts.WaveletArguments, (*_READING, tracts.TractSwitches))
carries = Interface(running.CarryArguments, (*_WRITING, running.CarrySwitches))
list_windows = Interface(running.ListingArguments, (TaskSwitches, running.ListingSwitches))

count_digits = scatter = Interface(
    rows.SortArguments, (TaskSwitches, LoadSwitches, rows.SortSwitches)
)
find_offsets = Interface(rows.OffsetArguments, (TaskSwitches,))
count_labels = Interface(rows.LabelCountArguments, (TaskSwitches, LoadSwitches))
place_groups = Interface(rows.PlacingArguments, (TaskSwitches,))
move_values = Interface(rows.MoveArguments, (TaskSwitches, LoadSwitches, rows.MovingSwitches))
scan = Interface(rows.CountScanArguments, (TaskSwitches,))
fill = Interface(rows.FillArguments, (TaskSwitches,))
cut_segments = Interface(rows.CuttingArguments, (TaskSwitches,))

_OF_SLICES = *_TILED, order.OrderSwitches
select_stream = select_panel = select_edges_panel = Interface(order.SelectArguments, _OF_SLICES)
extract_stream = extract_panel = Interface(order.SelectArguments, _OF_SLICES)
tally_stream = tally_panel = Interface(order.TallyArguments, _OF_SLICES)
collect_stream = collect_panel = Interface(order.CollectArguments, _OF_SLICES)
narrow_stream = Interface(order.NarrowArguments, _OF_SLICES)
sift_stream = Interface(order.SiftArguments, _OF_SLICES)

_OF_VALUES = *_READING, order.OrderSwitches
digitize = Interface(order.DigitizeArguments, _OF_VALUES)
list_items = Interface(order.ItemListArguments, _OF_VALUES)

_OF_STEPS = *_WRITING, order.OrderSwitches
refine = Interface(order.RefineArguments, _OF_STEPS)
weigh = Interface(order.WeighArguments, _OF_STEPS)
merge_runs = Interface(order.RunMergeArguments, _OF_STEPS)
sort_runs_stream = sort_runs_panel = Interface(order.RunSortArguments, _OF_STEPS)
write_ranks = Interface(order.RankArguments, _OF_STEPS)
find_modes = Interface(order.ModeArguments, _OF_STEPS)
read_quantiles = Interface(order.QuantileArguments, _OF_STEPS)
