rule:
  meta:
    name: run a shell command
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Command and Scripting Interpreter [T1059]
    mbc:
      - Execution::Command and Scripting Interpreter [E1059]
    binloupe/severity: info
  features:
    - or:
      - api: system
      - api: _wsystem
      - api: popen
      - api: _popen
      - api: _wpopen
      - and:
        - match: start a program
        - string: /^(\/bin\/(ba|z)?sh$|cmd(\.exe)?( |$))/i
