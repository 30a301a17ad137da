rule:
  meta:
    name: run PowerShell out of sight
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Command and Scripting Interpreter::PowerShell [T1059.001]
    mbc:
      - Execution::Command and Scripting Interpreter [E1059]
    binloupe/term: hidden or encoded PowerShell
    binloupe/severity: medium
  features:
    - and:
      - or:
        - match: start a program
        - match: run a shell command
      - string: /powershell.*\s-(enc(odedcommand)?\s|w(indowstyle)?\s+hidden)/i
