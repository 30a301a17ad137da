rule:
  meta:
    name: add to a shell's start-up file
    namespace: persistence
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Persistence::Event Triggered Execution::Unix Shell Configuration Modification [T1546.004]
    binloupe/term: shell profile persistence
    binloupe/severity: medium
  features:
    - and:
      - or:
        - match: write to a file
        - and:
          - match: open or create a file
          - api: fprintf
        - match: copy or move a file
      - string: /\/\.(bashrc|bash_profile|zshrc|zshenv)$/i
