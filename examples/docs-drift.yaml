# Finds docs that the day's commits made untrue. A night with no commits costs nothing.
jobs:
  docs-drift:
    cron: "30 2 * * *"
    budget_usd: 1.00
    max_turns: 20
    inputs:
      changes: {git: /srv/project}  # A clone that something else keeps up to date.
    tools:
      - folder: /srv/project/docs   # The model can read and search here, and nowhere else.
    prompt: |
      Find the passages in the docs that these changes have made untrue. Search for each name that
      changed, and read the passage before you judge it. Give `file` as the page's path and `subject`
      as the name in the code. In `detail`, quote the passage and say what is true now.

      {{ inputs.changes }}
    findings:
      fingerprint: [file, subject]  # However it is worded, the same finding is sent once.
    deliver:
      - mail: docs@example.com
