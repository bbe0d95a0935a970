"""A stand-in for MetaTrader 5, in which the real source of our MQL5 programs runs as C++.

terminal.h passes their calls to the methods of `Terminal` that have the same names.
"""

import ctypes
import itertools
import math
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import onnx_runtime

HEADER = Path(__file__).parent / "terminal.h"
# Each function's result, its arguments before the property, and the properties that the reference gives it.
PROPERTIES = {
    "long MQLInfoInteger(": "MQL_TESTER MQL_OPTIMIZATION",
    "long AccountInfoInteger(": "ACCOUNT_TRADE_MODE ACCOUNT_LOGIN ACCOUNT_MARGIN_MODE ACCOUNT_FIFO_CLOSE",
    "double AccountInfoDouble(": "ACCOUNT_EQUITY ACCOUNT_CREDIT",
    "long SymbolInfoInteger(string,": "SYMBOL_TRADE_STOPS_LEVEL SYMBOL_FILLING_MODE",
    "double SymbolInfoDouble(string,": "SYMBOL_BID SYMBOL_ASK SYMBOL_TRADE_TICK_SIZE SYMBOL_TRADE_CONTRACT_SIZE "
    "SYMBOL_VOLUME_MIN SYMBOL_VOLUME_MAX SYMBOL_VOLUME_STEP SYMBOL_VOLUME_LIMIT",
    "long PositionGetInteger(": "POSITION_TYPE POSITION_MAGIC POSITION_TIME POSITION_TICKET",
    "double PositionGetDouble(": "POSITION_VOLUME POSITION_PRICE_OPEN POSITION_PROFIT POSITION_SWAP "
    "POSITION_SL POSITION_TP",
    "string PositionGetString(": "POSITION_SYMBOL",
    "long OrderGetInteger(": "ORDER_MAGIC ORDER_TIME_SETUP ORDER_REASON",
    "string OrderGetString(": "ORDER_SYMBOL",
    "long HistoryDealGetInteger(ulong ticket,": "DEAL_MAGIC",
    "double HistoryDealGetDouble(ulong ticket,": "DEAL_PROFIT DEAL_SWAP DEAL_COMMISSION DEAL_FEE",
    "string HistoryDealGetString(ulong ticket,": "DEAL_SYMBOL",
}
SUBSTITUTIONS = [
    (r"^#property.*|^ *//.*", ""),
    (r'#resource "(.+)" as (\w+) (\w+)\[\]', r"const Array<\2> \3 = resource<\2>(FOLDER R'(/\1)');"),
    (r'"([^"\n]*)"', r'"\1"s'),
    (r"R'\((.*)\)'", r'"\1"'),
    (r"^input (\w+) (\w+) = ([^;]+);", r'extern "C" { \1 \2 = \3; }'),
    (r"(\w+) (&?\w+)\[\]", r"Array<\1> \2"),
    (r"^(int OnInit|void OnDeinit|void OnTick)", r'extern "C" \1'),
]
BRIDGE = ctypes.CFUNCTYPE(ctypes.c_double, *[ctypes.c_char_p] * 2, ctypes.POINTER(ctypes.c_double), ctypes.c_int)
DEAL, SLTP, REMOVE = 1, 6, 8
PLACED, DONE, PARTIAL, TIMEOUT, INVALID_VOLUME, INVALID_STOPS, CLOSED, INVALID_FILL = (
    10000 + code for code in (8, 9, 10, 12, 14, 16, 18, 30)
)


def compiled(source, more=""):
    """The shared library of an .mq5 file."""
    if not shutil.which("g++"):
        pytest.skip("needs g++")
    text = source.read_text()
    while found := re.search(r'#include "(.+)"', text):
        text = text.replace(found[0], (source.parent / found[1]).read_text())
    for pattern, replacement in SUBSTITUTIONS:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    lines = []
    for number, (start, names) in enumerate(PROPERTIES.items()):
        call = f'ask("get", p.name{", ticket" * ("ticket" in start)})'
        result = f"{call}, string(reply)" if start.startswith("string") else call
        lines.append(f"struct P{number} {{ const char *name; }}; {start} P{number} p) {{ return {result}; }}")
        lines += [f'const P{number} {name} = {{"{name}"}};' for name in names.split()]
    build = Path(tempfile.mkdtemp(dir=source.parent.parent))
    (build / "properties.h").write_text("\n".join(lines))
    (build / "program.cpp").write_text(f'#include "{HEADER}"\n#define FOLDER "{source.parent}"\n{text}\n{more}')
    flags = [
        "-std=c++17",
        "-shared",
        "-fPIC",
        "-fno-gnu-unique",
        "-Wl,-Bsymbolic",
        "-Wall",
        "-Werror",
        "-Wshadow",
        "-I.",
    ]
    subprocess.run(["g++", *flags, "program.cpp", "-o", "program.so"], cwd=build, check=True)
    return build / "program.so"


class Program:
    """A library with fresh global variables, as after a restart."""

    def __init__(self, library, terminal, **inputs):
        copy = shutil.copy(library, tempfile.mkdtemp(dir=library.parent))
        self.library = ctypes.CDLL(copy)
        self.errors = []
        reply = (ctypes.c_char * 4096).in_dll(self.library, "reply")

        def answer(function, text, numbers, count):
            try:
                arguments = np.ctypeslib.as_array(numbers, (count,)) if count > 3 else numbers[:count] if count else []
                result = getattr(terminal, function.decode())(text.decode(), arguments)
            except BaseException as error:  # ctypes would only print it
                self.errors.append(error)
                return 0
            if isinstance(result, str):
                reply.value = result.encode()
                return 0
            return float(result or 0)

        self._bridge = BRIDGE(answer)
        ctypes.c_void_p.in_dll(self.library, "bridge").value = ctypes.cast(self._bridge, ctypes.c_void_p).value
        types = {bool: ctypes.c_bool, int: ctypes.c_long, float: ctypes.c_double}
        for name, value in inputs.items():
            types[type(value)].in_dll(self.library, name).value = value

    def __call__(self, function, *arguments):
        result = getattr(self.library, function)(*arguments)
        if self.errors:
            raise self.errors[0]
        return result


class Terminal:
    """A terminal and its broker, which fills at the prices and costs of the simulator's `market`.

    `values` has the properties. `mishaps` are functions that answer the next requests in the broker's place.
    """

    def __init__(self, files, market=None, graph=b"", rate=1.0, **values):
        self.files = files
        self.graph = graph
        self.rate = rate  # of the account's money, in the currency of the prices
        self.values = {"_Symbol": "EURUSD", "_Period": 3600, "_Point": 1e-5, "_Digits": 5} | values
        self.alerts, self.positions, self.orders, self.deals, self.requests, self.mishaps = [], [], [], [], [], []
        self.globals, self.handles, self.plots = {}, {}, {}
        self.tickets = itertools.count(1)
        self.market = market
        if market:
            terms = market.instrument
            bars = market.bars[["open", "high", "low", "close", "volume", "spread"]]
            self.rates = np.column_stack([market.times.to_numpy("M8[s]").astype(np.int64), bars])
            self.balance = terms.balance / rate
            self.values = {
                "SERIES_SYNCHRONIZED": 1,
                "ACCOUNT_LOGIN": 7,
                "SYMBOL_FILLING_MODE": 1,
                "SYMBOL_TRADE_TICK_SIZE": terms.point,
                "SYMBOL_TRADE_CONTRACT_SIZE": terms.contract_size,
                "SYMBOL_VOLUME_MIN": terms.minimum_lots,
                "SYMBOL_VOLUME_STEP": terms.lot_step,
                "SYMBOL_VOLUME_MAX": 500,
            } | self.values

    def open_bar(self, bar):
        self.bar = bar
        self.time = self.rates[bar, 0]
        self.quote = self.market.table[bar]
        self.bid, self.spread = (self.quote[name] * self.values["_Point"] for name in ("open", "spread"))
        for position in self.positions:
            swap = self.quote["swap_long" if position.lots > 0 else "swap_short"] / 100 * self.values["_Point"]
            position.swap -= self.money(abs(position.lots), swap)

    def finish_bar(self):
        """The stop counts before the target."""
        point = self.values["_Point"]
        for position in list(self.positions):
            side = np.sign(position.lots)
            ends = [side * (self.quote[name] * point + self.spread * (side < 0)) for name in ("low", "high")]
            opening = side * self.price(-side)
            if position.sl and min(ends) <= side * position.sl + point / 2:
                self.reduce(position, -position.lots, side * (min(side * position.sl, opening) - self.slippage))
            elif position.tp and max(ends) >= side * position.tp - point / 2:
                self.reduce(position, -position.lots, side * max(side * position.tp, opening))

    @property
    def slippage(self):
        return self.market.instrument.slippage * self.values["_Point"]

    def lots(self, magic=16097):
        return round(sum(position.lots for position in self.positions if position.magic == magic), 8)

    def price(self, side):
        return self.bid + self.spread * (side > 0)

    def money(self, lots, change):
        return lots * self.values["SYMBOL_TRADE_CONTRACT_SIZE"] * change / self.rate

    def profit(self, position):
        return self.money(position.lots, self.price(-position.lots) - position.price)

    def book(self, magic, lots, price, profit=0, swap=0):
        point = self.values["_Point"]
        fee = math.ceil(round(price / point) * self.market.instrument.commission_percent - 1e-9) / 100 * point
        deal = SimpleNamespace(ticket=next(self.tickets), time=self.time, magic=magic, profit=profit, swap=swap)
        deal.commission = -self.money(abs(lots), fee)
        self.balance += profit + swap + deal.commission
        self.deals.append(deal)

    def reduce(self, position, lots, price):
        swap = position.swap * -lots / position.lots
        self.book(position.magic, lots, price, self.money(-lots, price - position.price), swap)
        position.swap -= swap
        position.lots = round(position.lots + lots, 8)
        if not position.lots:
            self.positions.remove(position)

    def add(self, lots, magic, sl=0, tp=0):
        price = self.price(lots) + np.sign(lots) * self.slippage
        self.book(magic, lots, price)
        if not self.positions or self.values.get("ACCOUNT_MARGIN_MODE") == 2:
            self.positions.append(SimpleNamespace(ticket=next(self.tickets), time=self.time, lots=0, price=0, swap=0))
        position = self.positions[-1]
        assert position.lots * lots >= 0
        position.price = (position.price * position.lots + price * lots) / (position.lots + lots)
        vars(position).update(lots=round(position.lots + lots, 8), magic=magic, sl=sl, tp=tp)

    def fill(self, request, share=1):
        position = next((one for one in self.positions if one.ticket == request.position), None)
        lots = round(request.volume * share, 2) * (-1 if request.type else 1)
        if request.action == REMOVE:
            self.orders = [order for order in self.orders if order.ticket != request.order]
        elif request.action == SLTP:
            position.sl, position.tp = request.sl, request.tp
        elif request.position:
            assert 0 < -lots / position.lots <= 1
            self.reduce(position, lots, self.price(lots) + np.sign(lots) * self.slippage)
        else:
            self.add(lots, request.magic, request.sl, request.tp)
        return DONE if share == 1 else PARTIAL

    def get(self, name, numbers):
        kind, _, field = name.lower().partition("_")
        if name in self.values:
            return self.values[name]
        if name in ("SYMBOL_BID", "SYMBOL_ASK"):
            return self.price(name == "SYMBOL_ASK")
        if name == "ACCOUNT_EQUITY":
            held = sum(self.profit(position) + position.swap for position in self.positions)
            return self.balance + held + self.values.get("ACCOUNT_CREDIT", 0)
        if kind not in ("position", "order", "deal"):
            return 0
        one = next(deal for deal in self.history if deal.ticket == numbers[0]) if kind == "deal" else self.selected
        known = {"symbol": self.values["_Symbol"], "fee": 0} | vars(one)
        if kind == "position":
            known |= {
                "volume": abs(one.lots),
                "type": one.lots < 0,
                "price_open": one.price,
                "profit": self.profit(one),
            }
        return known[field]

    @staticmethod
    def _request(numbers):
        names = ["action", "type", "filling", "magic", "order", "position", "volume", "price", "sl", "tp"]
        return SimpleNamespace(**dict(zip(names, numbers.tolist(), strict=True)))

    def OrderCheck(self, symbol, numbers):
        request = self._request(numbers)
        values = self.values
        side = -1 if request.type else 1
        if request.action == SLTP:
            side = next(np.sign(one.lots) for one in self.positions if one.ticket == request.position)
        closest = values.get("SYMBOL_TRADE_STOPS_LEVEL", 0) * values["_Point"]
        for level, direction in ((request.sl, -side), (request.tp, side)):
            ticks = level / values["SYMBOL_TRADE_TICK_SIZE"]
            if level and (direction * (level - self.price(-side)) < closest or abs(ticks - round(ticks)) > 1e-6):
                return INVALID_STOPS
        if request.action != DEAL:
            return 0
        steps = request.volume / values["SYMBOL_VOLUME_STEP"]
        if (
            abs(steps - round(steps)) > 1e-6
            or not values["SYMBOL_VOLUME_MIN"] <= request.volume <= values["SYMBOL_VOLUME_MAX"]
        ):
            return INVALID_VOLUME
        modes = values["SYMBOL_FILLING_MODE"]
        return 0 if (modes or 4) & (1 << int(request.filling)) else INVALID_FILL

    def OrderSend(self, symbol, numbers):
        request = self._request(numbers)
        self.requests.append(request)
        if refusal := self.OrderCheck(symbol, numbers):
            return refusal
        return self.mishaps.pop(0)(request) if self.mishaps else self.fill(request)

    def OrderCalcProfit(self, _, numbers):
        return round(self.money(numbers[0], numbers[2] - numbers[1]), 2)

    def _select(self, among, numbers):
        self.selected = among[int(numbers[0])]
        return self.selected.ticket

    def PositionsTotal(self, *_):
        return len(self.positions)

    def PositionGetTicket(self, _, numbers):
        return self._select(self.positions, numbers)

    def OrdersTotal(self, *_):
        return len(self.orders)

    def OrderGetTicket(self, _, numbers):
        return self._select(self.orders, numbers)

    def HistorySelect(self, _, numbers):
        self.history = [deal for deal in self.deals[-200:] if numbers[0] <= deal.time <= numbers[1]]
        return True

    def HistoryDealsTotal(self, *_):
        return len(self.history)

    def HistoryDealGetTicket(self, _, numbers):
        return self.history[int(numbers[0])].ticket

    def TimeCurrent(self, *_):
        return self.time

    def iTime(self, _, numbers):
        return self.rates[self.bar - int(numbers[0]), 0]

    def iBarShift(self, _, numbers):
        return self.bar + 1 - np.searchsorted(self.rates[:, 0], numbers[0], "right")

    def CopyRates(self, _, numbers):
        rows = self.rates[: self.bar + 1 - int(numbers[0])][-(len(numbers) // 7) :]
        numbers[: rows.size] = rows.ravel()
        return len(rows)

    def OnnxCreateFromBuffer(self, *_):
        self.shapes = []
        return 1 if self.graph else -1

    def shape(self, _, numbers):
        self.shapes.append([int(size) for size in numbers])
        return True

    def OnnxRun(self, size, numbers):
        bars, account = np.split(numbers.copy(), [math.prod(self.shapes[0])])
        (decision,) = onnx_runtime.run(self.graph, bars.reshape(self.shapes[0]), account.reshape(self.shapes[1]))
        assert [int(size)] == self.shapes[2] == list(decision.shape)
        numbers[: len(decision)] = decision
        return True

    def GlobalVariableGet(self, name, _):
        assert len(name) <= 63
        return self.globals.get(name, math.nan)

    def GlobalVariableSet(self, name, numbers):
        self.globals[name] = numbers[0]

    def Alert(self, text, _):
        self.alerts.append(text)

    def FileOpen(self, name, numbers):
        path = self.files / name
        mode = {1: "rb", 2: "wb", 3: "r+b" if path.exists() else "w+b"}[int(numbers[0]) & 3]
        if any(file.name == str(path) for file in self.handles.values()) or (mode == "rb" and not path.exists()):
            return -1
        handle = next(self.tickets)
        self.handles[handle] = path.open(mode, buffering=0)
        return handle

    def FileClose(self, _, numbers):
        self.handles.pop(numbers[0]).close()

    def FileSeek(self, _, numbers):
        self.handles[numbers[0]].seek(int(numbers[1]), int(numbers[2]))

    def FileSize(self, _, numbers):
        return Path(self.handles[numbers[0]].name).stat().st_size

    def FileIsEnding(self, _, numbers):
        return self.handles[numbers[0]].tell() == self.FileSize(_, numbers)

    def FileWriteString(self, text, numbers):
        self.handles[numbers[0]].write(text.encode())

    def FileReadString(self, _, numbers):
        return self.handles[numbers[0]].readline().decode().rstrip("\r\n")

    def FileGetInteger(self, name, _):
        return (self.files / name).stat().st_mtime if (self.files / name).exists() else -1

    def PlotIndexSetInteger(self, _, numbers):
        self.plots[numbers[0], numbers[1]] = numbers[2]

    def StringToTime(self, text, _):
        return pd.to_datetime(text, format="%Y.%m.%d %H:%M" if " " in text else "%Y.%m.%d").timestamp()

    def TimeToString(self, _, numbers):
        return pd.Timestamp(numbers[0], unit="s").strftime("%Y.%m.%d %H:%M")
