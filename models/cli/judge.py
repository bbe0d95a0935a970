from . import trader_options as options
from .common import Device, use_device
from .reading import Reading, reads_bars


@reads_bars
def judge(run: options.Run, bars: options.Bars, device: Device = None, *, reading: Reading) -> None:
    """Validate a run of release 0.1.0 anew, on its training bars, so that it may give signals."""
    from .. import trader

    use_device(device)
    print(trader.judge(run, reading.bars(bars)).verdict)
