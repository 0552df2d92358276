# The page, as rows of C.
fs = import('fs')
media_types = {
  'html': 'text/html; charset=utf-8',
  'css': 'text/css; charset=utf-8',
  'js': 'text/javascript; charset=utf-8',
  'svg': 'image/svg+xml',
}
rows = ''
foreach name : [
  'index.html',
  'icon.svg',
  'style.css',
  'approval.js',
  'audit.js',
  'calls.js',
  'client.js',
  'doctor.js',
  'dom.js',
  'entry.js',
  'format.js',
  'inbox.js',
  'main.js',
  'parts.js',
  'sandbox.js',
  'sandboxes.js',
  'session.js',
  'stream.js',
  'trail.js',
]
  text = fs.read(name).replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n')
  rows += '{ "/@0@", "@1@", "'.format(name == 'index.html' ? '' : name,
                                      media_types[name.split('.')[1]]) + text + '" }, '
endforeach

console_source = configure_file(input: 'files.c.in', output: 'files.c', configuration: {'files': rows})
