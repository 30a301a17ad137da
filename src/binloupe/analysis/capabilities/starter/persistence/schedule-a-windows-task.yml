rule:
  meta:
    name: schedule a Windows task
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Scheduled Task/Job::Scheduled Task [T1053.005]
    binloupe/term: scheduled task persistence
    binloupe/severity: medium
  features:
    - or:
      - api: NetScheduleJobAdd
      - and:
        - or:
          - match: start a program
          - match: run a shell command
        - string: /schtasks.*\/create/i
