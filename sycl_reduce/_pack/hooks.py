"""What a launch writes into its kernel's hooks: its expressions, and a selection network."""

from collections.abc import Sequence

from .._kernels import networks
from .._kernels.abi.boxes import NETWORK_HOOK, NetworkSwitches
from .._kernels.abi.loads import Hook, LoadSwitches
from .._kernels.abi.records import Switches
from .._kernels.elementwise import evaluation
from .._kernels.packets.packet import Packet


def reads_local_memory(hook: Hook) -> bool:
    return hook.operand == NETWORK_HOOK


def is_long(hook: Hook, switches: Switches) -> bool:
    return hook.operand != NETWORK_HOOK and evaluation.is_long(hook, switches.of(LoadSwitches))


def evaluate(hook: Hook, switches: Switches, words: Sequence[Packet]) -> list[Packet]:
    if hook.operand == NETWORK_HOOK:
        return networks.evaluate(hook, switches.of(NetworkSwitches).network, words)
    return evaluation.evaluate(hook, switches.of(LoadSwitches), words)
