"""Lets launches share one on a GPU, where each costs more than a small kernel's work.

A wave is what becomes one launch (kernels/fusion/side_by_side.cl). Its tracks do not depend on each
other. A track is one task, or a run of tiny ones that a single work-group does in turn.
"""

from typing import NamedTuple

from ...launch.grid import WARP
from ...launch.tuning.replay import ReplayTuning
from ...runtime.kernel import draft
from ...runtime.launches import Launch
from .graph import Footprint, Task, joint_name

MAX_ARGUMENT_BYTES = 1024  # what every device takes


class _Track(NamedTuple):
    tasks: list[Task]
    footprint: Footprint
    turns: int  # the work-groups of its tasks
    is_serial: bool  # whether it may be a part of a run


def _argument_bytes(launch: Launch) -> int:
    """In a merged launch, with padding: its grid, its pointers with offsets, and its numbers."""
    parameters = launch.kernel.source.parameters
    return 16 + sum(16 if x.is_pointer else 8 if "long" in x.c_type else 4 for x in parameters)


class _Wave:
    def __init__(self, task: Task, tuned: ReplayTuning, group: int) -> None:
        launch = task.launch(group)
        allowed = launch.kernel.declarations.allowed
        is_serial = "persistent" in allowed and launch.groups <= tuned.max_serial_groups
        self.tracks = [_Track([task], task.footprint, launch.groups, is_serial)]
        self.footprint = Footprint().add(task.footprint)
        self.device = launch.kernel.device
        self.sizes = {task.group} if task.group else set()  # of work-groups, where not free
        self.groups = launch.groups
        is_small = launch.groups <= tuned.max_groups_per_unit * self.device.units
        self.may_share = bool(allowed) and is_small and launch.local[0] % WARP == 0
        self.argument_bytes = _argument_bytes(launch)

    def take(self, other: "_Wave", tuned: ReplayTuning, is_later: bool) -> bool:
        """Add the tasks of `other`, which come later or earlier than these, if they fit."""
        sizes = self.sizes | other.sizes
        groups = self.groups + other.groups
        argument_bytes = self.argument_bytes + other.argument_bytes
        if not (self.may_share and other.may_share):
            return False
        if len(sizes) > 1 and groups > tuned.max_mixed_groups_per_unit * self.device.units:
            return False
        tracks = self._tracks_with(other, is_later)
        if tracks is None or argument_bytes > MAX_ARGUMENT_BYTES or len(tracks) > tuned.max_tracks:
            return False
        if any(len(track.tasks) > 1 and track.turns > tuned.max_turns for track in tracks):
            return False
        self.tracks = tracks
        self.footprint.add(other.footprint)
        self.sizes = sizes
        self.groups = groups
        self.argument_bytes = argument_bytes
        return True

    def _tracks_with(self, other: "_Wave", is_later: bool) -> list[_Track] | None:
        """Tracks that depend on each other become one run."""
        ours = [x for x in self.tracks if x.footprint.conflicts_with(other.footprint)]
        theirs = [x for x in other.tracks if x.footprint.conflicts_with(self.footprint)]
        run = ours + theirs if is_later else theirs + ours
        if not all(track.is_serial for track in run):
            return None
        tracks = [x for x in self.tracks + other.tracks if x not in run]
        if run:
            footprint = Footprint()
            for track in run:
                footprint.add(track.footprint)
            tasks = [task for track in run for task in track.tasks]
            tracks.append(_Track(tasks, footprint, sum(x.turns for x in run), is_serial=True))
        return tracks

    def launch(self, group: int) -> Launch:
        group = max(self.sizes, default=group)
        tracks = [[task.launch(group) for task in track.tasks] for track in self.tracks]
        # The few long work-groups start first. A fixed order also lets like waves share a kernel.
        tracks.sort(key=lambda track: (-len(track), track[0].groups, track[0].kernel.name))
        launches = [launch for track in tracks for launch in track]
        if len(launches) == 1:
            return launches[0]
        merged = draft(
            self.device,
            "fusion/side_by_side.cl",
            f"merged_{joint_name(launch.kernel.name for launch in launches)}",
            group,
            tracks=tuple(tuple(launch.kernel for launch in track) for track in tracks),
        )
        groups = sum(track[0].groups if len(track) == 1 else 1 for track in tracks)
        arguments = [x for launch in launches for x in (*launch.grid, *launch.arguments().values())]
        launch = Launch.of(merged, (groups,), arguments)
        launch.indirect = [pointer for part in launches for pointer in part.indirect]
        return launch


def side_by_side(tasks: list[Task], tuned: ReplayTuning, group: int) -> list[Launch]:
    """The launches for a segment's tasks.

    Args:
        tasks: In an order that is right.
        tuned: The limits.
        group: The work-group size for tasks that take any.
    """
    if tuned.max_tracks == 0:
        return [task.launch(group) for task in tasks]
    waves = _packed([_Wave(task, tuned, group) for task in tasks], tuned, is_later=True)
    waves = _packed(waves[::-1], tuned, is_later=False)[::-1]  # what is left may yet be put off
    return [wave.launch(group) for wave in waves]


def _packed(waves: list[_Wave], tuned: ReplayTuning, is_later: bool) -> list[_Wave]:
    """Move each wave into the first before it in the list that it can reach, and that takes it."""
    packed: list[_Wave] = []
    for wave in waves:
        reachable = []
        for earlier in reversed(packed[-tuned.window :]):
            reachable.append(earlier)
            if earlier.footprint.conflicts_with(wave.footprint):
                break
        if not any(earlier.take(wave, tuned, is_later) for earlier in reversed(reachable)):
            packed.append(wave)
    return packed
