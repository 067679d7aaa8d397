# Posts to a chat when a page changes. The first run only takes a baseline, and an unchanged page costs nothing.
jobs:
  page-watch:
    every: 1h
    budget_usd: 0.25
    retry: {base: 1m}
    inputs:
      page:
        url: https://example.com/pricing
        css: main  # Leaves out menus and footers, which change for no reason.
        only_if_changed: true
    prompt: |
      Say in at most three sentences what changed on this page, with the old and the new values.
      If only the wording changed, call nothing_to_report.

      {{ inputs.page }}
    deliver:
      - apprise: CHAT  # CRONWISE_SECRET_CHAT holds an Apprise URL, for Slack, Telegram and the rest.
