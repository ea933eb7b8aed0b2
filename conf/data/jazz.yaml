name: jazz
whole: true
