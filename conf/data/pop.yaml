name: pop
whole: true
