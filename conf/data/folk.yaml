name: folk
whole: true
