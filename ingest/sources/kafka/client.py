from ingest.sources.consumers import check as check
