"""Each record of switches, as packet code reads it. A branch on one costs nothing in a run."""

from .abi import (
    axes,
    boxes,
    groups,
    layers,
    loads,
    order,
    pairs,
    results,
    rows,
    running,
    tasks,
    tracts,
)
from .dpex.control import switches_of

task_switches = switches_of(tasks.TaskSwitches)
load_switches = switches_of(loads.LoadSwitches)
request_switches = switches_of(results.RequestSwitches)
tile_switches = switches_of(axes.TileSwitches)
group_switches = switches_of(groups.GroupSwitches)
sort_switches = switches_of(rows.SortSwitches)
moving_switches = switches_of(rows.MovingSwitches)
sweep_switches = switches_of(layers.SweepSwitches)
channel_switches = switches_of(layers.ChannelSwitches)
frame_switches = switches_of(running.FrameSwitches)
running_switches = switches_of(running.RunningSwitches)
block_switches = switches_of(running.BlockSwitches)
scan_switches = switches_of(running.ScanSwitches)
window_switches = switches_of(running.WindowSwitches)
range_switches = switches_of(running.RangeSwitches)
carry_switches = switches_of(running.CarrySwitches)
listing_switches = switches_of(running.ListingSwitches)
box_switches = switches_of(boxes.BoxSwitches)
merge_switches = switches_of(boxes.MergeSwitches)
network_switches = switches_of(boxes.NetworkSwitches)
tract_switches = switches_of(tracts.TractSwitches)
pair_switches = switches_of(pairs.PairSwitches)
matrix_switches = switches_of(pairs.MatrixSwitches)
product_switches = switches_of(pairs.ProductSwitches)
order_switches = switches_of(order.OrderSwitches)
