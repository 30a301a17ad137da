rule:
  meta:
    name: run AppleScript
    namespace: processes
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Execution::Command and Scripting Interpreter::AppleScript [T1059.002]
    binloupe/severity: low
  features:
    - and:
      - os: macos
      - or:
        - api: OSAExecute
        - api: OSADoScript
        - and:
          - or:
            - match: start a program
            - match: run a shell command
          - substring: "osascript"
