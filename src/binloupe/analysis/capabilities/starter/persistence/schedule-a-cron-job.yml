rule:
  meta:
    name: schedule a cron job
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Scheduled Task/Job::Cron [T1053.003]
    binloupe/term: cron persistence
    binloupe/severity: medium
  features:
    - or:
      - and:
        - or:
          - match: write to a file
          - and:
            - match: open or create a file
            - api: fprintf
          - match: copy or move a file
        - string: /^\/(etc\/cron|var\/spool\/cron)/i
      - and:
        - match: run a shell command
        - string: /\|\s*crontab\s+-/i
