from ingest.deadletters import reasons


def explain(outcome: str) -> tuple[str, str]:
    return reasons.DELIVERY_REASONS[outcome][:2]
