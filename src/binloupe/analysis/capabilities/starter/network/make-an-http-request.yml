rule:
  meta:
    name: make an HTTP request
    namespace: network
    authors:
      - binloupe
    scopes:
      static: function
      dynamic: unsupported
    att&ck:
      - Command and Control::Application Layer Protocol::Web Protocols [T1071.001]
    mbc:
      - Communication::HTTP Communication::Send Request [C0002.003]
    binloupe/severity: info
  features:
    - or:
      - api: HttpSendRequest
      - api: InternetOpenUrl
      - api: WinHttpSendRequest
      - api: curl_easy_perform
      - api: curl_multi_perform
      - api: CFHTTPMessageCreateRequest
      - api: System.Net.WebRequest::Create
      - api: System.Net.Http.HttpClient::SendAsync
      - api: System.Net.Http.HttpClient::GetAsync
      - api: net/http.(*Client).do
      - string: /^(GET|POST) \S+ HTTP\/1\.[01]/
