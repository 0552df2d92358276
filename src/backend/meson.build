subdir('container')
