rule:
  meta:
    name: take a picture of the screen
    namespace: collection
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Collection::Screen Capture [T1113]
    mbc:
      - Collection::Screen Capture [E1113]
    binloupe/term: screenshot
    binloupe/severity: low
  features:
    - or:
      - api: CGDisplayCreateImage
      - api: CGWindowListCreateImage
      - api: System.Drawing.Graphics::CopyFromScreen
      - and:
        - api: GetDesktopWindow
        - api: BitBlt
        - api: CreateCompatibleBitmap
