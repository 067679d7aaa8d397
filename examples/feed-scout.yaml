# Picks what matters from a feed. Cronwise remembers the items that were seen, not the model,
# so none is repeated and the prompt does not grow.
jobs:
  feed-scout:
    every: 6h
    budget_usd: 0.25
    memory: true       # The model may keep notes, such as the stories that it is following,
    memory_limit: 1KB  # up to this size.
    inputs:
      news:
        feed: https://example.com/feed.xml
        limit: 20  # The rest wait for the next run.
    prompt: |
      Pick the items that matter to a team that runs Python services: security fixes, breaking changes
      and major releases. Give each one line and its link. If none does, call nothing_to_report.

      {{ inputs.news }}
    checks:
      - grounded: links
    deliver:
      - webhook: https://hooks.example.com/scout
