# Tests last night's backup. While it is sound, no model is called and nobody is told.
# When it is not, a model explains why, and the run is failed however good the explanation.
jobs:
  backup-check:
    cron: "0 5 * * *"
    budget_usd: 0.10
    dead_letter: {after: 1000}  # Keep checking, however many nights it fails.
    inputs:
      check:
        command: 'gzip --test "/backups/db-$(date -u +%F).sql.gz"'
        only_if_failed: true
    prompt: |
      The check of last night's backup failed. Say in three sentences what went wrong and what to try first.

      {{ inputs.check }}
    deliver:
      - mail: ops@example.com
        when: [every_failure, recovery]
