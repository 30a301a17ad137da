rule:
  meta:
    name: erase logs or history
    namespace: anti-analysis
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Defense Evasion::Indicator Removal::Clear Windows Event Logs [T1070.001]
    binloupe/term: log clearing
    binloupe/severity: medium
  features:
    - or:
      - api: ClearEventLog
      - api: EvtClearLog
      - and:
        - or:
          - match: start a program
          - match: run a shell command
        - string: /wevtutil(\.exe)? cl |history -c/i
      - and:
        - match: delete a file or folder
        - string: /\.(bash|zsh)_history$/i
