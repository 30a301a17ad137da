rule:
  meta:
    name: install a launch agent or daemon
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Create or Modify System Process::Launch Agent [T1543.001]
    binloupe/term: launchd persistence
    binloupe/severity: medium
  features:
    - and:
      - or:
        - or:
          - match: write to a file
          - and:
            - match: open or create a file
            - api: fprintf
          - match: copy or move a file
        - match: run a shell command
      - or:
        - string: /Library\/Launch(Agents|Daemons)\//i
        - string: /^launchctl (load|bootstrap) /i
