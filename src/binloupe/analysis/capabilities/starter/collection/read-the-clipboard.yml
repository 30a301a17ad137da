rule:
  meta:
    name: read the clipboard
    namespace: collection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Collection::Clipboard Data [T1115]
    binloupe/term: clipboard capture
    binloupe/severity: info
  features:
    - or:
      - api: GetClipboardData
      - api: PasteboardCopyItemFlavorData
      - api: System.Windows.Forms.Clipboard::GetText
