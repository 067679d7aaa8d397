# Plain code collects the figures, and a model writes them up. Both are due at once: the writer
# waits, at no cost, for this period's collector, and never takes an older result.
jobs:
  collect-sales:
    cron: "0 8 * * *"
    command: "awk -F, 'NR > 1 { n++; sum += $2 } END { print n, \"orders for\", sum, \"EUR\" }' /exports/orders.csv"

  write-sales-report:
    cron: "0 8 * * *"
    deadline: 2h
    budget_usd: 0.25
    inputs:
      sales: {job: collect-sales}
    prompt: |
      Write two sentences for the team about the sales of {{ yesterday }}. Copy the figures exactly.

      {{ inputs.sales }}
    deliver:
      - file: "/reports/sales-{{ yesterday }}.md"
