"""Sorting rows by label, and the other primitives that work on integers alone."""

from typing import NamedTuple

from .tasks import Flag, Word


class SortSwitches(NamedTuple):
    reads_labels: Word = 0  # this is the first pass, which makes words from labels


class SortArguments(NamedTuple):
    labels: Word
    unsorted: Word  # the words of the pass before
    sorted: Word
    chunk_counts: Word  # for each digit and chunk
    digit_counts: Word
    bad_label: Flag  # or one that changed between two reads


class SortPass(NamedTuple):
    """The table of the sort's kernels. A work-group takes a chunk of the rows."""

    rows: Word
    label_count: Word
    label_stride: Word = 0
    chunk: Word = 0
    chunks: Word = 0
    shift: Word = 0  # the position of the digit's lowest bit in a word
    bins: Word = 0
    tile: Word = 0  # words that a team sorts in local memory


class CountingSort(NamedTuple):
    """The table of the counting sort's kernels."""

    rows: Word
    label_count: Word
    label_stride: Word
    chunk: Word
    chunks: Word
    line: Word  # the counts of one chunk
    value_stride: Word = 0


class MovingSwitches(NamedTuple):
    value_bytes: Word = 0
    has_many_groups: Word = 0  # the places that they have reached do not stay in the cache


class LabelCountArguments(NamedTuple):
    labels: Word
    counts: Word
    falls: Word  # whether each chunk has a label below the one before it
    bad_label: Flag


class PlacingArguments(NamedTuple):
    counts: Word
    offsets: Word


class MoveArguments(NamedTuple):
    labels: Word
    values: Word
    places: Word  # where each chunk's rows of each label start
    cursors: Word
    moved: Word
    bad_label: Flag


class OffsetArguments(NamedTuple):
    order: Word
    offsets: Word


class CountScanArguments(NamedTuple):
    counts: Word
    totals: Word  # of each row


class FillArguments(NamedTuple):
    target: Word


class CuttingArguments(NamedTuple):
    offsets: Word
    spans: Word
    merges: Word


class Cutting(NamedTuple):
    """The table of the kernel that lists the spans of long segments."""

    rows: Word
    segments: Word
    longest_span: Word
    entries: Word
    columns: Word
