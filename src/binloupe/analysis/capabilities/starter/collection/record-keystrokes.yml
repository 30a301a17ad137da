rule:
  meta:
    name: record keystrokes
    namespace: collection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Collection::Input Capture::Keylogging [T1056.001]
    mbc:
      - Collection::Keylogging [F0002]
    binloupe/term: keylogging
    binloupe/severity: medium
  features:
    - or:
      - basic block:
        - and:
          - api: SetWindowsHookEx
          - number: 0xD = WH_KEYBOARD_LL
      - and:
        - api: GetAsyncKeyState
        - characteristic: loop
        - match: write to a file
      - and:
        - api: CGEventTapCreate
        - or:
          - number: 0x400 = key down
          - number: 0xC00 = key down and up
