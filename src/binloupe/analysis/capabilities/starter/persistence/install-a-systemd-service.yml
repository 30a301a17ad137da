rule:
  meta:
    name: install a systemd service
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Create or Modify System Process::Systemd Service [T1543.002]
    binloupe/term: service persistence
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
        - string: /systemd\/(system|user)\/.*\.service/i
        - string: /^systemctl (--user )?enable /i
