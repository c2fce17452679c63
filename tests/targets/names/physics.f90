module physics
contains
  subroutine update_energy(energy)
    real(8) :: energy
    integer :: step
    do step = 1, 30000000
      energy = energy / 1.000001d0 + step
    end do
  end subroutine
end module

program world
  use physics
  real(8) :: energy = 1
  call update_energy(energy)
  print *, energy
end program
