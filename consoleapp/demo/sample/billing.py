"""The demo's projectors."""

import json
from decimal import Decimal
from pathlib import Path
from typing import Any

State = dict[str, Any]


def post_entry(account: State | None, event: Any) -> State:
    account = account or {"balance_usd": 0, "entries": 0}
    dollars = round(event.data["amount"] * exchange_rate(event.data["currency"]), 2)
    # The demo's bug: until its fix is "deployed", a refund is booked as one more charge.
    if event.type == "refund.issued" and Path(__file__).with_name("refunds.fixed").exists():
        dollars = -dollars
    return {"balance_usd": account["balance_usd"] + dollars, "entries": account["entries"] + 1}


def add_usage(totals: State | None, event: Any) -> State:
    totals, metric = totals or {}, event.data["metric"]
    return totals | {metric: totals.get(metric, 0) + event.data["quantity"]}


def exchange_rate(currency: str) -> Decimal:
    # Read on each call so that the demo can add a rate, where a real team would deploy a fix.
    rates = json.loads(Path(__file__).with_name("rates.json").read_text())
    if currency not in rates:
        raise LookupError(f"no exchange rate for {currency}")
    return Decimal(rates[currency])
